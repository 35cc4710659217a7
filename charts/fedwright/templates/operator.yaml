{{- $runtime := deepCopy .Values.runtime }}
{{- $_ := set $runtime "image" ($runtime.image | default (include "fedwright.image" (list . "runtime"))) }}
{{- $_ := set $runtime "pullPolicy" .Values.image.pullPolicy }}
{{- if and (include "fedwright.platformAssignsIds" .) (eq (toString $runtime.podSecurityContext.fsGroup) "10001") }}
{{- $_ := unset $runtime.podSecurityContext "fsGroup" }}
{{- end }}
{{- $config := dict
  "namespace" .Release.Namespace
  "watchNamespace" (include "fedwright.served" .)
  "authoritySecret" (printf "%s-authority" (include "fedwright.name" .))
  "storage" .Values.storage
  "ttlSecondsAfterFinished" .Values.ttlSecondsAfterFinished
  "runtime" $runtime }}
{{- $annotations := deepCopy .Values.operator.podAnnotations }}
{{- if eq .Values.role "hub" }}
{{- $advice := "set hub.address to the host and port at which hospitals reach this cluster, such as hub.example.org:443" }}
{{- $_ := set $config "hubAddress" (required $advice .Values.hub.address) }}
{{- else if eq .Values.role "site" }}
{{- $_ := set $config "hospital" (dict "hubAddress" .Values.site.hubAddress) }}
{{- $_ := set $annotations "fedwright.io/invitation" (toJson .Values.site | sha256sum) }}
{{- end }}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fedwright.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
spec:
  # There is no leader election, so two operators must never run at once.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "fedwright.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $ours := include "fedwright.labels" . | fromYaml }}
        {{- merge (dict "app.kubernetes.io/component" "operator") $ours .Values.operator.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "fedwright.name" . }}
      enableServiceLinks: false
      securityContext: {{- mergeOverwrite $restricted .Values.operator.podSecurityContext | toYaml | nindent 8 }}
      {{- include "fedwright.placement" . | nindent 6 }}
      containers:
        - name: operator
          image: {{ include "fedwright.image" (list . "operator") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: FEDWRIGHT_OPERATOR_CONFIG
              value: {{ toJson $config | quote }}
            {{- if eq .Values.role "site" }}
            {{- $secret := .Values.site.secretName | default (printf "%s-invitation" (include "fedwright.name" .)) }}
            - name: FEDWRIGHT_INVITATION
              valueFrom:
                secretKeyRef: {name: {{ $secret | quote }}, key: invitation}
            - name: FEDWRIGHT_PROXY
              valueFrom:
                secretKeyRef: {name: {{ $secret | quote }}, key: proxy, optional: true}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
