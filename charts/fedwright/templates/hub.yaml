{{- if eq .Values.role "hub" }}
{{- if .Values.watchNamespace }}
{{- fail "a hub serves the whole cluster, and grants members to namespaces; remove watchNamespace" }}
{{- end }}
{{- $name := include "fedwright.name" . }}
{{- $proxy := .Values.hub.proxy }}
{{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- if not (include "fedwright.platformAssignsIds" .) }}
{{- /* The image names its user, and Kubernetes can tell only from a number that it is not root. */}}
{{- $_ := set $security "runAsUser" 10001 }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
  {{- with .Values.hub.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.hub.service.type }}
  {{- with .Values.hub.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{- include "fedwright.proxySelector" . | nindent 4 }}
  ports:
    - name: tls
      port: {{ .Values.hub.service.port }}
      targetPort: tls
      {{- with .Values.hub.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-desk
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
spec:
  selector: {{- include "fedwright.selector" . | nindent 4 }}
  ports:
    - {name: members, port: 8443}
    - {name: enrolment, port: 8444}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-proxy
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
data:
  haproxy.cfg: | {{- include "fedwright.haproxy" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-proxy
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fedwright.labels" . | nindent 4 }}
spec:
  replicas: {{ $proxy.replicas }}
  selector:
    matchLabels: {{- include "fedwright.proxySelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fedwright.proxySelector" . | nindent 8 }}
      annotations:
        fedwright.io/configuration: {{ include "fedwright.haproxy" . | sha256sum }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext: {{- mergeOverwrite $security .Values.operator.podSecurityContext | toYaml | nindent 8 }}
      {{- include "fedwright.placement" . | nindent 6 }}
      containers:
        - name: haproxy
          image: {{ $proxy.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [haproxy, -W, -db, -f, /fedwright/haproxy.cfg]
          ports:
            - {name: tls, containerPort: 8443}
          readinessProbe:
            tcpSocket: {port: tls}
            periodSeconds: 2
          resources: {{- toYaml $proxy.resources | nindent 12 }}
          volumeMounts:
            - {name: configuration, mountPath: /fedwright, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: configuration
          configMap: {name: {{ $name }}-proxy}
{{- end }}
