{{- if eq .Values.role "site" }}
{{- if .Values.watchNamespace }}
{{- fail "a site serves only its release's own namespace; remove watchNamespace" }}
{{- end }}
{{- if not .Values.site.secretName }}
{{- if not (regexMatch "^fw1[.][a-z0-9-]+[.][A-Za-z0-9+/=]+[.][0-9a-f]{64}$" (trim .Values.site.invitation)) }}
{{- fail "site.invitation is missing or cut short; pass all that `fedwright invite` printed at the hub" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "fedwright.name" . }}-invitation
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
data:
  invitation: {{ .Values.site.invitation | trim | b64enc | quote }}
  proxy: {{ .Values.site.proxy | b64enc | quote }}
{{- end }}
---
# For those who decide on requests. It gives no way to the images, the key or the policy.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedwright-approve
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
rules:
  - {apiGroups: [fedwright.io], resources: [federatedrequests], verbs: [get, list, watch, patch]}
{{- end }}
