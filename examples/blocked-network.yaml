# By default a sandbox cannot open an IP socket, so this fails at once.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: blocked-network
spec:
  code: |
    import sys
    from urllib.request import urlopen

    try:
        urlopen("https://kubernetes.default.svc")
    except OSError as error:
        sys.exit(f"blocked: {error}")
