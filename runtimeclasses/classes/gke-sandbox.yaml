# For GKE, with a node pool made with --sandbox type=gvisor and with NetworkPolicy enforced (Dataplane V2 does).
# GKE's RuntimeClass places the Pods on that pool.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxClass
metadata:
  name: gke-sandbox
spec:
  runtimeClassName: gvisor
  languages:
    python: {image: "python:3.13-slim", command: [python], fileName: main.py}
    shell: {image: "python:3.13-slim", command: [sh], fileName: main.sh}
  resources:
    requests: {cpuPercent: 25, memoryPercent: 100}
