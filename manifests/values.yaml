# `make images REGISTRY=...` pushes the images, and writes these values for them to dist/values.yaml.
images:
  registry: localhost/sandboxrun
  # Each image is REGISTRY/NAME:TAG. An empty tag means the chart's appVersion.
  operator: {tag: ""}
  proxy: {tag: ""}
  runner: {tag: ""}
  python: {tag: ""}
  dev: {tag: ""}
  docker: {tag: ""}
  cli: {tag: ""}
  pullPolicy: IfNotPresent
  # Pull secrets for the chart's own Pods. Sandboxes use their class's spec.pod.imagePullSecrets.
  pullSecrets: []

# Render the Namespace too. This is for `helm template`: with `helm install`, use --create-namespace.
createNamespace: false

# SandboxClass specs by name, as docs/sandboxclass.md describes them. Set one to null to leave it out.
# Each class gets the languages python, shell and bash on our Python image, and dev, javascript, c and cpp on our dev
# image, unless it defines them itself. With `allowedPrivileges: [Root, Engine]`, its sandboxes may be whole machines:
# see docs/machine.md.
classes:
  default:
    runtimeClassName: gvisor

# SandboxPools, as docs/sandboxpool.md describes them, in namespaces that exist. For example:
#   - {name: pandas, namespace: agents, spec: {replicas: 5, preload: [pandas]}}
pools: []

operator:
  # One replica leads, and the others stand by.
  replicas: 2
  # Confine the operator to these namespaces, which must exist. It then has no rights in any other. Default: all.
  namespaces: []
  # Further operators by name, each with namespaces of its own, such as {batch: [etl, reports]}. See docs/sizing.md.
  shards: {}
  # Make drains and autoscalers wait until a node's runs and sessions have ended. Switch it off on GKE Autopilot.
  spareBusyPods: true
  logLevel: info
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

# The proxy for sandboxes in network mode Proxy. Their class limits what they may reach. See docs/network.md.
proxy:
  enabled: true
  replicas: 2
  # Any public ranges of the cluster's Pods, Services, nodes and API server. The proxy refuses them like private ones.
  clusterCIDRs: []
  # How long a replica that is being replaced keeps serving its open connections.
  drainSeconds: 300
  # The most connections that one namespace may have open at each replica. Raise the memory with it: see docs/network.md.
  connectionsPerNamespace: 512
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# Admission policies that limit the operator to sandboxes, and keep tenants from opening those. See docs/security.md.
fences:
  enabled: true
  # The RuntimeClasses in which the operator may start root, beside those of the classes above that allow privileges.
  # List only gVisor or Kata.
  rootRuntimeClasses: []

# Add our kinds to the cluster's roles view, edit and admin.
roles:
  aggregate: true

# See docs/monitoring.md.
monitoring:
  # Render a PodMonitor and a PrometheusRule. Both get `labels`.
  prometheusOperator: false
  labels: {}
  # Render the dashboard as a ConfigMap that Grafana's sidecar picks up.
  dashboard: false

# Serve Tekton's CustomRuns of the kind SandboxRun. Whoever can create CustomRuns can then create runs.
tekton:
  enabled: false

# The MCP server over HTTP, at sandboxrun-mcp.RELEASE-NAMESPACE:8000/mcp. See docs/mcp.md.
mcp:
  enabled: false
  # The namespace for the server's sandboxes. It must exist, and callers without a key need the right to create runs there.
  namespace: ""
  # Flags of `sandboxrun mcp`, such as --memory=1Gi.
  args: []
  # A kubernetes.io/tls Secret in the release's namespace. Without it, callers' tokens cross the network unencrypted.
  tlsSecretName: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

# The HTTP API for the holders of keys, at sandboxrun-gateway.RELEASE-NAMESPACE:8000. See docs/gateway.md.
gateway:
  enabled: false
  replicas: 2
  # The namespaces whose keys it serves, which must exist. It has no rights in any other. Default: the operator's.
  namespaces: []
  # The API's host name, for the Ingress or the HTTPRoute.
  host: ""
  # Published ports are served at PORT-ID.DOMAIN. Use a domain that serves nothing else. Without one, they are served
  # only through a port-forward.
  domain: ""
  # A kubernetes.io/tls Secret in the release's namespace. Without it, the Pods speak plain HTTP, for an Ingress.
  tlsSecretName: ""
  serviceType: ClusterIP
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # The certificate for `host` and `*.DOMAIN`. Default: the controller's.
    tlsSecretName: ""
  httpRoute:
    enabled: false
    parentRefs: []
  networkPolicy:
    enabled: true
    # The peers that may reach the API, as in a NetworkPolicy. Default: all.
    from: []
    # The gateway reaches only these ports. One of them must be the API server's own.
    apiServerPorts: [443, 6443, 8443, 16443]
  # The largest file or snapshot in one request.
  maxUpload: 1Gi
  # How long a replica that is being replaced keeps serving its open requests.
  drainSeconds: 60
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# Each sandbox connects to these Pods to prove that its NetworkPolicy is enforced. No run starts while none is ready.
canary:
  replicas: 2
  # Give the canary a NetworkPolicy that opens its two ports and denies its egress. You need that under a plug-in's
  # cluster-wide default-deny. Sandboxes with sockets then start 3 s later: see docs/security.md.
  networkPolicy: false
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 64Mi}

# Where the chart's own Pods run: nodeSelector, tolerations, affinity and priorityClassName of a Pod.
placement: {}

# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
