{{- $name := include "fedwright.name" . }}
{{- $kind := empty .Values.watchNamespace | ternary "ClusterRole" "Role" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: operator.{{ include "fedwright.scope" . }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
rules:
  - {apiGroups: [fedwright.io], resources: [federatedexperiments], verbs: [get, list, watch, delete]}
  - {apiGroups: [fedwright.io], resources: [federatedexperiments/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  # Each pod's certificate is a Secret. The operator watches only those that carry its label.
  - {apiGroups: [""], resources: [secrets, services], verbs: [get, list, watch, create, patch, delete]}
  # It deletes a pod only when a sidecar outlives a crashed site.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  # It can make a state claim, and can never change or delete one.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: operator.{{ include "fedwright.scope" . }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: operator.{{ include "fedwright.scope" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-authority
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-authority], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-authority
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-authority}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
