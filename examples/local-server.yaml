# In mode Loopback, sockets work inside the sandbox, and nothing leaves it.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: local-server
spec:
  network: {mode: Loopback}
  code: |
    from http.server import HTTPServer, SimpleHTTPRequestHandler
    from threading import Thread
    from urllib.request import urlopen

    server = HTTPServer(("127.0.0.1", 8000), SimpleHTTPRequestHandler)
    Thread(target=server.serve_forever, daemon=True).start()
    print(urlopen("http://127.0.0.1:8000").status)
