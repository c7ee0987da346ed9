# The second run sees the first one's variable.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxSession
metadata:
  name: notebook
spec:
  idleTimeoutSeconds: 600
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: notebook-1
spec:
  sessionName: notebook
  code: x = 6 * 7
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: notebook-2
spec:
  sessionName: notebook
  code: print(x)
