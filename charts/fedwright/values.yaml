# standalone: runs experiments on this cluster's own data.
# hub: the same, and hospitals in other clusters can join (docs/hub.md).
# site: a hospital that joins a hub, and runs nothing but what it approves (docs/hospital.md).
role: standalone

hub:
  # The host and port at which hospitals reach the Service below, such as hub.example.org:443. Required for a hub.
  address: ""
  service:
    type: LoadBalancer
    port: 443
    # For type NodePort. By default, any.
    nodePort: null
    annotations: {}
    # The hospitals' addresses, where the load balancer can filter by them.
    loadBalancerSourceRanges: []
  # Routes by TLS server name, and decrypts nothing. It uses the operator's pullSecrets, nodeSelector and tolerations.
  proxy:
    # Any image with HAProxy 2.6 or later.
    image: haproxy:3.2
    replicas: 1
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 256Mi}
  clusterDomain: cluster.local

site:
  # The token that `fedwright invite` printed at the hub. It works once; a new one enrols this cluster anew.
  invitation: ""
  # An HTTP CONNECT proxy, such as http://user:password@proxy.example.org:3128.
  proxy: ""
  # Instead of those two values: a Secret in the release's namespace with the key `invitation`, and optionally `proxy`.
  secretName: ""
  # Replaces the address in the invitation, if the hub has moved.
  hubAddress: ""

networkPolicy:
  # For the pods in the release's namespace of a hub or a site.
  enabled: true
  # At a site: where its pods may connect to, such as the hub's or the proxy's address as 192.0.2.7/32. By default,
  # anywhere, on that one port.
  hubCidrs: []
  # At a site: the port that they connect to. By default the proxy's or the hub's, from the values above.
  hubPort: null
  # Existing namespaces of experiments, whose servers and sites get policies too.
  namespaces: []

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

# The labels and annotations that anyone may put on an experiment's pods: whole keys, or prefixes that end in "/". Others
# can open a NetworkPolicy or switch on an injector, so they need the right to create pods (docs/operations.md).
openMetadata: [kueue.x-k8s.io/queue-name, app.kubernetes.io/part-of, team, project, owner, cost-center, environment, description]

# Adds fedwright's kinds to Kubernetes' own roles view, edit and admin.
aggregateRoles: true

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

# Whether admission gives each pod its user and group, so that the chart must fix none. `auto` is true on OpenShift.
platformAssignsIds: auto

# The server's and the sites' pods.
runtime:
  # Replaces <image.registry>/fedwright-runtime:<image.tag>.
  image: ""
  # Secrets in each experiment's own namespace.
  pullSecrets: []
  # Added to what Pod Security `restricted` needs. Any runAsUser works; supplementalGroups opens data that only a
  # group may read.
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
