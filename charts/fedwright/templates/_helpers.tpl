{{- define "fedwright.name" -}}
{{ contains "fedwright" .Release.Name | ternary .Release.Name (printf "%s-fedwright" .Release.Name) }}
{{- end }}

{{/* The one namespace that the operator serves, or nothing for all. */}}
{{- define "fedwright.served" -}}
{{ eq .Values.role "site" | ternary .Release.Namespace .Values.watchNamespace }}
{{- end }}

{{/* Names what lies outside the release's namespace, so that two releases cannot serve the same experiments. */}}
{{- define "fedwright.scope" -}}
fedwright{{ with include "fedwright.served" . }}.{{ . }}{{ end }}
{{- end }}

{{- define "fedwright.selector" -}}
app.kubernetes.io/name: fedwright
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fedwright.labels" -}}
{{ include "fedwright.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The fields of a pod's spec that the operator and the proxy share. */}}
{{- define "fedwright.placement" -}}
priorityClassName: {{ .Values.operator.priorityClassName | quote }}
nodeSelector: {{ toJson .Values.operator.nodeSelector }}
tolerations: {{ toJson .Values.operator.tolerations }}
{{- with .Values.operator.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Not empty where admission gives each pod its user and group, and refuses fixed ones. */}}
{{- define "fedwright.platformAssignsIds" -}}
{{- $setting := toString .Values.platformAssignsIds }}
{{- if or (eq $setting "true") (and (ne $setting "false") (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}yes{{ end }}
{{- end }}

{{/* Takes the root and "operator" or "runtime". */}}
{{- define "fedwright.image" -}}
{{- $root := first . -}}
{{ with $root.Values.image.registry }}{{ trimSuffix "/" . }}/{{ end -}}
fedwright-{{ last . }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
{{- end }}

{{/* Takes the root and a policy's name. It stays with the CRD, or an experiment could be made unchecked in between. */}}
{{- define "fedwright.policyMetadata" -}}
metadata:
  name: {{ last . }}.{{ include "fedwright.scope" (first .) }}
  labels: {{- include "fedwright.labels" (first .) | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}

{{- define "fedwright.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "fedwright.policyMetadata" . }}
spec:
  policyName: {{ last . }}.{{ include "fedwright.scope" (first .) }}
  validationActions: [Deny]
  {{- with (first .).Values.watchNamespace }}
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ . | quote }}
  {{- end }}
{{- end }}
