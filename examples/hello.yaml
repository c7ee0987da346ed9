apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: hello
spec:
  code: print(6 * 7)
