"""`sandboxrun doctor` passes on a sound cluster, and fails on each broken one."""

import json

from tests.e2e.harness import existing, manifest, unique


def failures(space, *flags):
    """What each failed check says."""
    code, stdout, _ = space.cli("doctor", "-o", "json", *flags)
    report = json.loads(stdout)
    failed = [check for check in report["checks"] if check["status"] == "failed"]
    assert (code, report["ok"]) == (1, False)
    assert all(check["remedy"] for check in failed)
    return {check["check"]: f"{check['detail']} {check['remedy']}" for check in failed}


def test_a_sound_cluster_passes_every_check_and_keeps_no_run(space):
    rows = space.cli_output("doctor").decode().splitlines()[1:]
    results = {row[:16].strip(): row[16:].split()[0] for row in rows}
    assert set(results.values()) == {"ok"}
    checklist = {"runtime", "network", "read-only root", "capabilities", "seccomp", "memory kill", "process limit"}
    assert results.keys() > checklist | {"proxy"}
    assert space.list("sbr") == []


def test_runc_fails_with_or_without_the_proof(space, make_class):
    runtime = unique("runc")
    with existing(manifest("node.k8s.io/v1", "RuntimeClass", runtime, handler="runc")):
        found = failures(space, "--class", make_class(runtimeClassName=runtime))
        assert "shares its node's kernel" in found["sandbox"]
        found = failures(space, "--class", make_class(runtimeClassName=runtime, unsafeSkipProofs={"kernel": True}))
        assert found.keys() >= {"class", "runtime"}


def test_a_missing_class_or_runtime_fails(space, make_class):
    assert "no SandboxClass" in failures(space, "--class", "none")["class"]
    assert "this cluster lacks" in failures(space, "--class", make_class(runtimeClassName="none"))["sandbox"]


def test_a_clashing_policy_is_listed_with_its_remedy(space, common):
    dns = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": 53}]}]}
    space.create(manifest("networking.k8s.io/v1", "NetworkPolicy", "dns", spec=dns))
    code, stdout, _ = common.cli("doctor", "--all-namespaces", "--class", "none")
    assert code == 1
    assert f"NetworkPolicy {space.name}/dns selects sandboxes".encode() in stdout
    assert b"operator: DoesNotExist" in stdout
    assert "policies" not in failures(common, "--class", "none")


def test_without_a_cluster_there_is_still_a_report(space, tmp_path):
    assert failures(space, "--kubeconfig", tmp_path / "absent").keys() == {"cluster"}
