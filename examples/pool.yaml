# Runs of the default shape in this namespace take these Pods by themselves.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxPool
metadata:
  name: pandas
spec:
  replicas: 2
  preload: [pandas]
