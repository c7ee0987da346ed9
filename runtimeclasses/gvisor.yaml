# For nodes whose containerd has gVisor under the runtime name runsc. GKE Sandbox brings its own.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: gvisor
handler: runsc
