import pytest

from sandboxrun import ClusterError
from sandboxrun.client.kube import kubeconfig
from sandboxrun.client.kube.credentials import Credentials
from sandboxrun.client.kube.kubeconfig import find_target
from sandboxrun.client.runtime.bridge import block_on

CONFIG = """\
current-context: {name}
clusters: [{{name: {name}, cluster: {{server: "https://{name}.test"}}}}]
contexts: [{{name: {name}, context: {{cluster: {name}, user: me, namespace: of-{name}}}}}]
users: [{{name: me, user: {{tokenFile: token}}}}]
"""


def authorization(target):
    return dict(block_on(Credentials(target).current).headers)["Authorization"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_files_merge_as_for_kubectl_however_they_were_saved(tmp_path, monkeypatch, encoding, newline):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config").write_text(CONFIG.format(name=name), encoding, newline=newline)
        (tmp_path / name / "token").write_text(f"{name}\n")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent::{tmp_path}/one/config:{tmp_path}/two/config")
    assert find_target(None, None).namespace == "of-one"
    second = find_target(None, "two")
    assert (second.cluster["server"], authorization(second)) == ("https://two.test", "Bearer one")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "No cluster is configured: there is no current-context in"),
        ("a:\n\tb: c", "not a kubeconfig: its YAML is broken at line 2"),
        ("- a", "not a kubeconfig"),
        ("current-context: a", "no context"),
    ],
)
def test_a_bad_file_is_named(tmp_path, monkeypatch, text, words):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    (tmp_path / "config").write_text(text)
    with pytest.raises(ClusterError, match=words):
        find_target(tmp_path / "config", None)


@pytest.mark.parametrize(
    ("in_pod", "variable", "named", "namespace"),
    [
        (True, "", "", "of-pod"),
        (True, "of-variable", "", "of-variable"),
        (True, "of-variable", "default", "default"),
        (False, "of-variable", "", "default"),
    ],
)
def test_in_a_pod_a_context_without_a_namespace_means_the_pods(
    tmp_path, monkeypatch, in_pod, variable, named, namespace
):
    monkeypatch.setattr(kubeconfig, "ACCOUNT_FOLDER", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "api.test" if in_pod else "")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    monkeypatch.setenv("POD_NAMESPACE", variable)
    (tmp_path / "token").write_text("a")
    (tmp_path / "namespace").write_text("of-pod\n")
    (tmp_path / "config").write_text(CONFIG.format(name="one").replace("of-one", repr(named)))
    assert find_target(tmp_path / "config", None).namespace == namespace
