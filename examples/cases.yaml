# One program against three inputs. Its last output is wrong.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: cases
spec:
  code: print(sum(abs(int(word)) for word in input().split()))
  caseLimits: {timeoutSeconds: 5, memory: 128Mi}
  cases:
    - {stdin: "1 2", expectedStdout: "3"}
    - {stdin: "40 2", expectedStdout: "42"}
    - {name: negative, stdin: "-5 5", expectedStdout: "0"}
