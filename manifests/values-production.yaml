# Strict defaults for a cluster that others depend on. Copy this file, and allow what you need. See docs/install.md.
# A list in a later --values file replaces the one here, and does not add to it.

operator:
  # These namespaces must exist. The operator has no rights in any other. An empty list would mean all.
  namespaces: [sandboxes]
  # Here and below, memory requests equal limits, so that a full node evicts other Pods first.
  resources:
    requests: {memory: 512Mi}
    limits: {memory: 512Mi}

classes:
  default:
    # For Kata, also set separateScratch: true.
    runtimeClassName: gvisor
    # List each of operator.namespaces here too.
    namespaces:
      - {name: sandboxes, maxPods: 20}
    # Runs may use only the images of the class's languages. To allow more: ["registry.example/team/*"]
    allowedImages: []
    network:
      # Runs may reach no host. To allow some: [github.com, "*.corp.example"]
      allowedHosts: []
    resources:
      # No overcommitment: the node reserves what a sandbox may use. With 100 for both, its Pod would be Guaranteed,
      # and under gVisor a run over its memory limit would not end as OutOfMemory. See docs/sandboxclass.md.
      requests: {cpuPercent: 99, memoryPercent: 100}
      # These are the limits of the size `medium`. Lower them if no node has that much room.
      max: {cpu: "4", memory: 8Gi, processes: 512, scratch: 2Gi}
    # Ended runs fill etcd, so none is kept for over a day. See docs/sizing.md.
    ttl: {maxSeconds: 86400, allowKeep: false}

proxy:
  # Add the ranges of your Pods, Services, nodes and API server that are not private ones.
  clusterCIDRs: []
  resources:
    requests: {memory: 1Gi}
    limits: {memory: 1Gi}

canary:
  resources:
    requests: {memory: 64Mi}
    limits: {memory: 64Mi}

# The roles view, edit and admin get no rights on our kinds. Bind sandboxrun-user to whoever may run code.
roles:
  aggregate: false
