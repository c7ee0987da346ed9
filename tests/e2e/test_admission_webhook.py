"""A Pod that a real mutating webhook changed is not trusted."""

import base64
import json

from cluster.shell import run
from tests.e2e.harness import eventually, existing, manifest, never_started, unique

WEBHOOK = """
import base64, http.server, json, ssl, sys
open("/dev/shm/pem", "w").write(sys.argv[1])
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        patch = base64.b64encode(request["object"]["metadata"]["annotations"]["patch"].encode()).decode()
        review["response"] = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())
server = http.server.HTTPServer(("", 8443), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/dev/shm/pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()
"""


def test_changes_by_admission(space, make_class, python_image, tmp_path):
    host = f"webhook.{space.name}.svc"
    subject = ["-subj", "/CN=webhook", "-addext", f"subjectAltName=DNS:{host}"]
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        *subject,
        "-keyout",
        "key",
        "-out",
        "crt",
        cwd=tmp_path,
    )
    certificate = (tmp_path / "crt").read_text()
    pod = space.start_pod(python_image, "python", "-c", WEBHOOK, (tmp_path / "key").read_text() + certificate)
    space.wait(pod, "condition=Ready", kind="pod")
    eventually(lambda: "listening" in space.kubectl("logs", pod))
    space.kubectl("label", "pod", pod, "app=webhook")
    space.kubectl("expose", "pod", pod, "--name=webhook", "--port=443", "--target-port=8443")
    hook = {
        "name": host,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 3,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "clientConfig": {
            "service": {"namespace": space.name, "name": "webhook"},
            "caBundle": base64.b64encode(certificate.encode()).decode(),
        },
    }

    def run_with(path, value):
        patch = json.dumps([{"op": "add", "path": path, "value": value}])
        return space.run(command=["printenv", "ADDED"], className=make_class(pod={"annotations": {"patch": patch}}))

    with existing(
        manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", unique("hook"), webhooks=[hook])
    ):
        # A variable is harmless, and shows when the webhook has taken effect.
        eventually(lambda: run_with("/spec/containers/0/env", [{"name": "ADDED", "value": "a"}])["stdout"] == "a\n")
        security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        sidecar = {"name": "mesh", "image": python_image, "command": ["true"], "securityContext": security}
        never_started(run_with("/spec/containers/-", sidecar), "IsolationUnverified", "containers (mesh)")
        never_started(
            run_with("/spec/volumes/-", {"name": "extra", "emptyDir": {}}), "IsolationUnverified", "volumes (extra)"
        )
        never_started(run_with("/spec/runtimeClassName", None), "IsolationUnverified", "runtimeClassName")
