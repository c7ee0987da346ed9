# Reaches one host, and is refused another. The refusal is in status.deniedHosts.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: allow-list
spec:
  network:
    allow: [example.org]
  code: |
    from urllib.request import urlopen

    for url in ("https://example.org", "https://example.net"):
        try:
            print(url, urlopen(url).status)
        except OSError as error:
            print(url, error)
