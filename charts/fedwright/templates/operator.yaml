{{- $runtime := deepCopy .Values.runtime }}
{{- $_ := set $runtime "image" ($runtime.image | default (include "fedwright.image" (list . "runtime"))) }}
{{- $_ := set $runtime "pullPolicy" .Values.image.pullPolicy }}
{{- $config := dict
  "namespace" .Release.Namespace
  "watchNamespace" .Values.watchNamespace
  "authoritySecret" (printf "%s-authority" (include "fedwright.name" .))
  "storage" .Values.storage
  "ttlSecondsAfterFinished" .Values.ttlSecondsAfterFinished
  "runtime" $runtime }}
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
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- with .Values.operator.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      serviceAccountName: {{ include "fedwright.name" . }}
      enableServiceLinks: false
      securityContext: {{- mergeOverwrite $restricted .Values.operator.podSecurityContext | toYaml | nindent 8 }}
      {{- with .Values.operator.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- with .Values.operator.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "fedwright.image" (list . "operator") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: FEDWRIGHT_OPERATOR_CONFIG
              value: {{ toJson $config | quote }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
