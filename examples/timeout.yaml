apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: timeout
spec:
  code: |
    print("counting for ever")
    while True:
        pass
  timeoutSeconds: 2
