"""Starts the servers of tests/images/mock in a namespace, for the proxy's tests and benchmark."""

import json
import secrets

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from cluster.shell import holds_within, run, succeeds
from dev.images import DEV, Image
from dev.install import NAMESPACE
from sandboxrun.common.constants import OPERATOR_ACCOUNT, SECRETS_ROLE, Object
from sandboxrun.serving.certificates import certificate_of, issue, new_authority

MOCK_IMAGE = Image("test-mock", "tests/images/mock", parents=(("DEV_IMAGE", DEV),))
SERVICES = ("api", "other", "unlisted")
PORTS = {22: 2222, 80: 8080, 443: 8443, 5432: 5432, 8443: 8443, 7000: 7000, 7001: 7001, 3128: 3128, 3129: 3129}


class Mock:
    """One mock server's Pod with several host names. The Secret `token` holds a credential for the host `api`."""

    def __init__(self, namespace: str, registry: str) -> None:
        self.namespace, self.image, self.token = namespace, MOCK_IMAGE.reference(registry), secrets.token_hex(20)
        self.api, self.other, self.unlisted = (f"{name}.{namespace}.svc.cluster.local" for name in SERVICES)
        self._authority = new_authority("Mock")
        self.certificate = certificate_of(self._authority)
        holds_within(60, lambda: succeeds("kubectl", "--namespace", namespace, "get", "serviceaccount/default"))
        self._kubectl("create", "--filename=-", stdin="\n".join(map(json.dumps, self._objects())))
        account = f"--serviceaccount={NAMESPACE}:{OPERATOR_ACCOUNT}"
        self._kubectl("create", "rolebinding", SECRETS_ROLE, f"--clusterrole={SECRETS_ROLE}", account)
        self._kubectl("wait", "pod/mock", "--for=condition=Ready", "--timeout=120s")
        self.addresses = self._kubectl("get", "services", *SERVICES, "--output=jsonpath={..clusterIP}").split()
        patiently = ("--retry", "30", "--retry-all-errors", "--retry-delay", "1", "--max-time", "2")
        self._kubectl("exec", "mock", "--", "curl", *patiently, *(f"http://{name}/unlogged" for name in SERVICES))

    def class_fields(self, **network: object) -> Object:
        """The fields that let a class's sandboxes reach the mock and run its image."""
        bounds = {"allowedCIDRs": self.addresses, "trustedCAs": self.certificate, **network}
        return {"network": bounds, "allowedImages": [f"{self.image.rpartition('/')[0]}/*"]}

    def requests(self, path: str) -> list[Object]:
        logged = (json.loads(line) for line in self._kubectl("logs", "mock").splitlines() if line.startswith("{"))
        return [request for request in logged if request["path"].startswith(path)]

    def _kubectl(self, *arguments: str, stdin: str = "") -> str:
        return run("kubectl", "--namespace", self.namespace, *arguments, stdin=stdin)

    def _objects(self) -> list[Object]:
        key, certificate = issue(self._authority, f"*.{self.namespace}.svc.cluster.local")
        identity = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        container = {
            "name": "mock",
            "image": self.image,
            "command": ["python", "/server.py"],
            "env": [
                {"name": "IDENTITY", "value": (identity + certificate.public_bytes(Encoding.PEM)).decode()},
                {"name": "GIT_LOGIN", "value": f"git:{self.token}"},
            ],
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 60},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        pod = {"containers": [container], "securityContext": security, "terminationGracePeriodSeconds": 1}
        ports = [{"name": f"p{port}", "port": port, "targetPort": target} for port, target in PORTS.items()]
        credential = {"name": "token", "annotations": {"sandboxrun.dev/hosts": self.api}}
        objects: list[Object] = [
            {"kind": "Pod", "metadata": {"name": "mock", "labels": {"app": "mock"}}, "spec": pod},
            {"kind": "Secret", "metadata": credential, "stringData": {"token": self.token}},
            *(
                {"kind": "Service", "metadata": {"name": name}, "spec": {"selector": {"app": "mock"}, "ports": ports}}
                for name in SERVICES
            ),
        ]
        return [{"apiVersion": "v1"} | each for each in objects]
