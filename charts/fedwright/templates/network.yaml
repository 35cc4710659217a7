{{- $ours := dict "app.kubernetes.io/managed-by" "fedwright" }}
{{- $sites := dict "matchLabels" (merge (dict "app.kubernetes.io/component" "site") $ours) }}
{{- $servers := dict "matchLabels" (merge (dict "app.kubernetes.io/component" "server") $ours) }}
{{- $operator := dict "matchLabels" (include "fedwright.selector" . | fromYaml) }}
{{- $proxy := dict "matchLabels" (include "fedwright.proxySelector" . | fromYaml) }}
{{- $home := dict "matchLabels" (dict "kubernetes.io/metadata.name" .Release.Namespace) }}

{{- /* Takes the root, a name, a namespace and the pods' selector. */}}
{{- define "fedwright.networkPolicy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "fedwright.name" (first .) }}-{{ index . 1 }}
  namespace: {{ index . 2 | quote }}
  labels: {{- include "fedwright.labels" (first .) | nindent 4 }}
spec:
  podSelector: {{ last . | toJson }}
{{- end }}

{{- /* OpenShift's name servers listen on 5353. */}}
{{- define "fedwright.dns" -}}
ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
{{- end }}

{{- if and .Values.networkPolicy.enabled (ne .Values.role "standalone") }}
{{- /* Its egress stays open, since no selector can name the Kubernetes API server. */}}
{{- include "fedwright.networkPolicy" (list . "operator" .Release.Namespace $operator) }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
    {{- if eq .Values.role "hub" }}
    - from: [{podSelector: {{ toJson $proxy }}}]
      ports: [{port: 8443}, {port: 8444}]
{{- include "fedwright.networkPolicy" (list . "proxy" .Release.Namespace $proxy) }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8443}]
  egress:
    - {{ include "fedwright.dns" . }}
    - to: [{podSelector: {{ toJson $operator }}}]
      ports: [{port: 8443}, {port: 8444}]
    - to: [{namespaceSelector: {}, podSelector: {{ toJson $servers }}}]
      ports: [{port: 8443}]
    {{- else }}
{{- $card := splitList "." (trim .Values.site.invitation | default "..") | rest | rest | first | b64dec | fromJson }}
{{- $target := .Values.site.proxy | default .Values.site.hubAddress | default $card.address | default "" }}
{{- $port := .Values.networkPolicy.hubPort | default (regexFind "[0-9]+$" (trimSuffix "/" $target)) }}
{{- if not $port }}
{{- fail "with site.secretName, set networkPolicy.hubPort to the hub's port, or to the proxy's if there is one" }}
{{- end }}
{{- include "fedwright.networkPolicy" (list . "sites" .Release.Namespace $sites) }}
  policyTypes: [Ingress, Egress]
  egress:
    - {{ include "fedwright.dns" . }}
    - ports: [{port: {{ int $port }}}]
      {{- with .Values.networkPolicy.hubCidrs }}
      to:
        {{- range . }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      {{- end }}
    {{- end }}
{{- end }}

{{- range ne .Values.role "site" | ternary .Values.networkPolicy.namespaces list }}
{{- include "fedwright.networkPolicy" (list $ "sites" . $sites) }}
  policyTypes: [Ingress, Egress]
  egress:
    - {{ include "fedwright.dns" $ }}
    - to: [{podSelector: {{ toJson $servers }}}]
      ports: [{port: 8443}]
{{- include "fedwright.networkPolicy" (list $ "servers" . $servers) }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
    - from:
        - podSelector: {{ toJson $sites }}
        - {namespaceSelector: {{ toJson $home }}, podSelector: {{ toJson $operator }}}
        - {namespaceSelector: {{ toJson $home }}, podSelector: {{ toJson $proxy }}}
      ports: [{port: 8443}]
{{- end }}
