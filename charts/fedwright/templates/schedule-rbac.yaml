{{- if ne .Values.role "site" }}
{{- $kind := empty .Values.watchNamespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "schedules.%s" (include "fedwright.scope" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
rules:
  - {apiGroups: [fedwright.io], resources: [federatedschedules], verbs: [get, list, watch]}
  - {apiGroups: [fedwright.io], resources: [federatedschedules/status], verbs: [patch]}
  # Admission checks a schedule's author instead of the operator, which therefore can make a run but never change one.
  - {apiGroups: [fedwright.io], resources: [federatedexperiments], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "fedwright.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
