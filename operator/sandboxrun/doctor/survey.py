"""The checks that only read the cluster."""

from collections.abc import Iterator
from functools import cached_property
from urllib.parse import quote

from sandboxrun import Client, NotFoundError
from sandboxrun.common.clashes import REMEDY, clashing, network_labels, policy_name
from sandboxrun.common.constants import API_VERSION, CANARY, MANAGED_BY, NETWORK_MODES, OPERATOR_ACCOUNT, PROXY, Object
from sandboxrun.doctor.findings import Finding, judge

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
NETWORKING = "/apis/networking.k8s.io/v1"
GATEWAY = "sandboxrun-gateway"
FENCES = {
    f"sandboxrun-{name}"
    for name in (
        *("attach", "sandboxes", "policies", "operator-new-pods", "operator-own-pods"),
        *("operator-root-pods", "operator-exec", "operator-policies", "operator-other-objects"),
    )
}


class Survey:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._class_labels: dict[str, str] = {}
        self.allowed_privileges: list[str] = []

    def check_class(self, name: str) -> Finding:
        try:
            stored = self._client.request("GET", f"/apis/{API_VERSION}/sandboxclasses/{quote(name, safe='')}")
        except NotFoundError:
            return Finding("class", "failed", f"There is no SandboxClass {name}.", "Create it, or pass --class.")
        self._class_labels = stored["spec"].get("pod", {}).get("labels", {})
        self.allowed_privileges = stored["spec"].get("allowedPrivileges", [])
        for condition in stored.get("status", {}).get("conditions", []):
            if condition["status"] != "True":
                return Finding("class", "failed", f"SandboxClass {name}: {condition['reason']}", condition["message"])
        skipped = [proof for proof, skip in stored["spec"].get("unsafeSkipProofs", {}).items() if skip]
        return judge(
            "class",
            skipped and f"SandboxClass {name} skips proofs: {', '.join(skipped)}.",
            f"SandboxClass {name} skips no proof.",
            "Remove its spec.unsafeSkipProofs.",
        )

    def check_policies(self, *, everywhere: bool) -> Iterator[Finding]:
        scope = "" if everywhere else f"/namespaces/{self._client.namespace}"
        path = f"{NETWORKING}{scope}/networkpolicies"
        ours = set(map(policy_name, NETWORK_MODES))
        labels = {mode: self._class_labels | MANAGED_BY | network_labels(mode) for mode in NETWORK_MODES}
        clashes = [
            f"{policy['metadata']['namespace']}/{policy['metadata']['name']}"
            for policy in self._list(path)
            if policy["metadata"]["name"] not in ours and any(clashing([policy], labels[mode], mode) for mode in labels)
        ]
        for name in clashes:
            yield Finding("policies", "failed", f"NetworkPolicy {name} selects sandboxes and allows traffic.", REMEDY)
        if not clashes:
            where = "any namespace" if everywhere else self._client.namespace
            yield Finding("policies", "passed", f"No NetworkPolicy in {where} opens sandboxes.")

    def check_fences(self) -> Finding:
        policies = {each["metadata"]["name"] for each in self._list(f"{ADMISSION}/validatingadmissionpolicies")}
        bindings = (each["spec"] for each in self._list(f"{ADMISSION}/validatingadmissionpolicybindings"))
        missing = FENCES - (policies & {spec["policyName"] for spec in bindings if "Deny" in spec["validationActions"]})
        return judge(
            "fences",
            missing and f"Not in force: {', '.join(sorted(missing))}.",
            f"All {len(FENCES)} admission policies are bound.",
            "Upgrade the chart with fences.enabled=true.",
        )

    def check_replicas(self) -> Finding:
        deployments = self._list(f"/apis/apps/v1/namespaces/{self._home}/deployments")
        names = {OPERATOR_ACCOUNT, CANARY} | {each["metadata"]["name"] for each in deployments}
        parts = sorted(name for name in names if name.startswith((OPERATOR_ACCOUNT, CANARY, PROXY)))
        ready = {name: len(self.ready_pods(name)) for name in parts}
        summary = f"Ready Pods: {', '.join(f'{count} of {name}' for name, count in ready.items())}."
        remedy = "Set each part's replicas to 2 or more in the chart, and see why its Pods are not ready."
        return judge("replicas", min(ready.values()) < 2 and summary, summary, remedy)

    def check_gateway(self) -> Finding:
        try:
            stored = self._client.request("GET", f"/apis/apps/v1/namespaces/{self._home}/deployments/{GATEWAY}")
        except NotFoundError:
            return Finding("gateway", "skipped", "The gateway is not installed.")
        service = self._client.request("GET", f"/api/v1/namespaces/{self._home}/services/{GATEWAY}")
        fences = self._list(f"{ADMISSION}/validatingadmissionpolicybindings", fieldSelector=f"metadata.name={GATEWAY}")
        policies = self._list(
            f"{NETWORKING}/namespaces/{self._home}/networkpolicies", fieldSelector=f"metadata.name={GATEWAY}"
        )
        has_tls = "--tls" in stored["spec"]["template"]["spec"]["containers"][0]["args"]
        ready, is_exposed = len(self.ready_pods(GATEWAY)), service["spec"]["type"] != "ClusterIP"
        for is_wrong, problem, remedy in (
            (
                ready < 2,
                f"{ready} of its Pods are ready.",
                "Set gateway.replicas to 2 or more, and read the Pods' logs.",
            ),
            (is_exposed and not has_tls, "It takes keys from outside without TLS.", "Set gateway.tlsSecretName."),
            (not any(fences), "Its admission policy is not bound.", "Upgrade the chart with fences.enabled=true."),
            (not any(policies), "It has no NetworkPolicy.", "Set gateway.networkPolicy.enabled."),
        ):
            if is_wrong:
                return Finding("gateway", "failed", problem, remedy)
        tls = "with TLS" if has_tls else "in plain HTTP inside the cluster"
        return Finding("gateway", "passed", f"{ready} Pods read their keys, and serve {tls}.")

    @cached_property
    def _home(self) -> str:
        """The operator's namespace. Our labels cannot tell it, because any tenant can put them on a Pod."""
        path = f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{OPERATOR_ACCOUNT}"
        return str(self._client.request("GET", path)["subjects"][0]["namespace"])

    def ready_pods(self, name: str) -> list[Object]:
        return [
            pod
            for pod in self._list(
                f"/api/v1/namespaces/{self._home}/pods", labelSelector=f"app.kubernetes.io/name={name}"
            )
            if "deletionTimestamp" not in pod["metadata"]
            and all(container["ready"] for container in pod["status"].get("containerStatuses", [{"ready": False}]))
        ]

    def has_proxy(self) -> bool:
        try:
            self._client.request("GET", f"/api/v1/namespaces/{self._home}/services/{PROXY}")
        except NotFoundError:
            return False
        return True

    def boot_ids(self) -> set[str]:
        return {node["status"]["nodeInfo"]["bootID"] for node in self._list("/api/v1/nodes")}

    def api_address(self) -> str:
        return str(self._client.request("GET", "/api/v1/namespaces/default/services/kubernetes")["spec"]["clusterIP"])

    def _list(self, path: str, **query: str) -> Iterator[Object]:
        for page in self._client.request_pages(path, query):
            yield from page["items"]
