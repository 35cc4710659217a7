{{- $name := include "fedwright.name" . }}
{{- $served := include "fedwright.served" . }}
{{- $kind := empty $served | ternary "ClusterRole" "Role" }}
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
  {{- with $served }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
rules:
  {{- if eq .Values.role "site" }}
  - {apiGroups: [fedwright.io], resources: [federatedrequests], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [fedwright.io], resources: [federatedsites], verbs: [get, list, watch, create]}
  - {apiGroups: [fedwright.io], resources: [federatedrequests/status, federatedsites/status], verbs: [patch]}
  {{- else }}
  - {apiGroups: [fedwright.io], resources: [federatedexperiments], verbs: [get, list, watch, delete]}
  - {apiGroups: [fedwright.io], resources: [federatedexperiments/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
  {{- end }}
  {{- if eq .Values.role "hub" }}
  - {apiGroups: [fedwright.io], resources: [federatedmembers], verbs: [get, list, watch]}
  - {apiGroups: [fedwright.io], resources: [federatedmembers/status], verbs: [patch]}
  {{- end }}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  # Each pod's certificate is a Secret. The operator watches only those that carry its label.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
  # It deletes a pod only when a sidecar outlives a crashed site, or a hospital ends a run.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  # It can make a state claim, and can never change or delete one.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: operator.{{ include "fedwright.scope" . }}
  {{- with $served }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: operator.{{ include "fedwright.scope" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if ne .Values.role "site" }}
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
{{- end }}
