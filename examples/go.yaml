# Any allowed image works. This one is pulled, so it needs a cluster that reaches a registry.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: go
spec:
  image: golang:1.25
  size: small
  command: [go, run, main.go]
  files:
    - path: main.go
      content: |
        package main

        import "fmt"

        func main() { fmt.Println(6 * 7) }
