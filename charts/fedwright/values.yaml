image:
  # Where `make images REGISTRY=...` pushed fedwright-operator and fedwright-runtime.
  registry: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The one namespace whose experiments to run. Empty for the whole cluster.
watchNamespace: ""

# For experiments that leave out spec.storage, or its secretName.
storage:
  # An S3 bucket and prefix, such as s3://models/fedwright.
  url: ""
  # A Secret of this name in each experiment's own namespace.
  secretName: ""

# Deletes an experiment this many seconds after it has finished, unless its spec or its schedule says otherwise. Its
# results stay in the bucket. By default, experiments are kept.
ttlSecondsAfterFinished: null

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, for the selectors of your Prometheus and Grafana.
  labels: {}

crds:
  # Turn off in all releases but one, when each serves a namespace of its own.
  install: true

operator:
  # Secrets in the release's namespace.
  pullSecrets: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  # Added to what Pod Security `restricted` needs.
  podSecurityContext: {}

# The server's and the sites' pods.
runtime:
  # Replaces <image.registry>/fedwright-runtime:<image.tag>.
  image: ""
  # Secrets in each experiment's own namespace.
  pullSecrets: []
  # Added to what Pod Security `restricted` needs. Any runAsUser works; supplementalGroups opens data that only a
  # group may read. Where the platform assigns IDs, as OpenShift does, set fsGroup to null.
  podSecurityContext:
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
  # The RuntimeClass of sites with a GPU, where the NVIDIA runtime is not the default.
  gpuRuntimeClass: ""
  # The server's environment, such as HF_ENDPOINT, https_proxy and no_proxy. Sites get none of it.
  serverEnv: {}
  # How often the server and the sites ping each other. Keep it below a firewall's idle limit.
  heartbeatSeconds: 20
  # The size of each state claim that the operator makes.
  stateSize: 10Gi
