"""What a sandbox in mode Proxy is given, so that common programs need no set-up."""

from dataclasses import dataclass
from typing import TypeVar

from sandboxrun.common.constants import PROXY_PORT
from sandboxrun.common.hosts import join_authority
from sandboxrun.protocol.runner import Order

Request = TypeVar("Request", bound=Order)
# The file is hidden, so that it outlasts `rm -r /tmp/*`.
TRUST_FILE = "/tmp/.sandboxrun-ca.pem"
TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO"),
    *("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS"),
)
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
PROXY_ENVIRONMENT = {
    **dict.fromkeys(TRUST_VARIABLES, TRUST_FILE),
    **dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1,0.0.0.0,sandbox"),
    "NODE_USE_ENV_PROXY": "1",
    # Otherwise git first tries without the token.
    "GIT_HTTP_PROXY_AUTHMETHOD": "basic",
    # The root is read-only, so pip installs under HOME, where it cannot break the system's packages.
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
}


@dataclass(frozen=True, repr=False)
class ProxyAccess:
    """One Pod's login for the proxy. Adoption does not change it, so a preloaded interpreter already has it."""

    address: str
    user: str
    password: str
    certificate: str
    public_roots: str

    def added_to(self, request: Request) -> Request:
        url = f"http://{self.user}:{self.password}@{join_authority(self.address, PROXY_PORT)}"
        trust = request.trust and request.trust.model_copy(
            update={"authorities": self.certificate + request.trust.authorities, "public_roots": self.public_roots}
        )
        return request.model_copy(update={"env": request.env | dict.fromkeys(PROXY_VARIABLES, url), "trust": trust})
