{{- /*
Roles for people. Neither writes a status, approves a FederatedRequest, or manages a FederatedMember or FederatedSite.
A release for one namespace makes Roles there, which Kubernetes cannot aggregate.
*/}}
{{- $view := dict
  "resources" (list "federatedexperiments" "federatedschedules" "federatedmembers" "federatedsites" "federatedrequests")
  "verbs" (list "get" "list" "watch") }}
{{- $edit := dict
  "resources" (list "federatedexperiments" "federatedschedules")
  "verbs" (list "create" "update" "patch" "delete" "deletecollection") }}
{{- $namespace := eq (.Values.role | default "") "site" | ternary (.Values.watchNamespace | default .Release.Namespace) .Values.watchNamespace }}
{{- range $name, $rules := dict "view" (list $view) "edit" (list $view $edit) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty $namespace | ternary "ClusterRole" "Role" }}
metadata:
  name: fedwright-{{ $name }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "fedwright.labels" $ | nindent 4 }}
    {{- if and $.Values.aggregateRoles (not $namespace) }}
    rbac.authorization.k8s.io/aggregate-to-{{ $name }}: "true"
    {{- end }}
rules:
  {{- range $rules }}
  - {apiGroups: [fedwright.io], resources: {{ toJson .resources }}, verbs: {{ toJson .verbs }}}
  {{- end }}
{{- end }}
