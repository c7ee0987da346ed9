"""The shipped kits with the real agents, from their packages, against a mock model. It runs on any local cluster."""

import json
import subprocess
import tarfile
from collections import defaultdict

import pytest

from cluster.packages import NODE, add_to_path
from cluster.shell import HOME, run
from tests.e2e.egress import output
from tests.e2e.harness import unique
from tests.e2e.projects import Project

# Each kit's package, its key's variable, its URL's variable and what follows the host there, and its own flags.
AGENTS = {
    "claude": ("@anthropic-ai/claude-code", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "", []),
    "codex": ("@openai/codex", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1", ["--model", "mock"]),
    "gemini": ("@google/gemini-cli", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "", ["--model", "gemini-2.5-pro"]),
    "opencode": ("opencode-ai", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1", []),
}


def fill_index(world, package, folder):
    """Fetches a package and all that it needs with this machine's npm, and gives them to the mock's index."""
    add_to_path(NODE)
    (folder / "-").mkdir(parents=True)
    npm = ("npm", f"--cache={HOME / 'npm'}", "--no-audit", "--ignore-scripts")
    run(*npm, "install", "--prefix=.", package, cwd=(installed := folder.parent))
    entries = json.loads((installed / "node_modules/.package-lock.json").read_text())["packages"]
    wanted = {
        f"{each.get('name') or path.rpartition('node_modules/')[2]}@{each['version']}" for path, each in entries.items()
    }
    run(*npm, "pack", *wanted, cwd=folder / "-")
    versions = defaultdict(dict)
    for file in (folder / "-").iterdir():
        with tarfile.open(file) as archive:
            member = next(each for each in archive if each.name.partition("/")[2] == "package.json")
            facts = json.load(archive.extractfile(member))
        url = f"https://{world.mock.other}/added/npm/-/{file.name}"
        versions[facts["name"]][facts["version"]] = facts | {"dist": {"tarball": url}}
    for name, found in versions.items():
        (folder / name).parent.mkdir(exist_ok=True)
        tags = {"latest": min(found, key=len)}
        (folder / name).write_text(json.dumps({"name": name, "dist-tags": tags, "versions": found}))
    unpack = ["kubectl", "-n", world.space.name, "exec", "-i", "mock", "--", "tar", "xC", "/tmp"]
    with subprocess.Popen(["tar", "cC", installed, "--transform=s,^,added/,", "npm"], stdout=subprocess.PIPE) as packer:
        subprocess.run(unpack, stdin=packer.stdout, check=True)
    return min(versions[package], key=len)


@pytest.mark.parametrize(
    ("kit", "place"), [*((kit, "world") for kit in AGENTS), ("claude", "machines")], ids=lambda word: word
)
def test_it_edits_tests_and_commits_without_seeing_its_key(request, tmp_path, kit, place):
    world, (package, variable, url_variable, suffix, flags) = request.getfixturevalue(place), AGENTS[kit]
    print(package, fill_index(world, package, tmp_path / "index/npm"))
    key, name = unique("sk-mock"), unique(kit)
    project = Project(world, tmp_path, {variable: key, url_variable: f"https://{world.mock.api}/models/{name}{suffix}"})
    assert project.cli("secret", "import")[0] == 0
    # This keeps the agent from the hosts that its kit names.
    project.world = type(world)(
        world.space, world.mock, request.getfixturevalue("make_class")(**only_mocks(world, place))
    )
    code, stdout, said = project.agent(kit, "--name", name, "--timeout=4m", "-p", "Mend the sum.", "--", *flags)
    print(stdout, said)
    assert (code, "The sum is mended." in stdout) == (0, True)
    assert "a + b" in project.git("show", f"sandbox-{name}/main:calculator.py")
    assert key in json.dumps([each["headers"] for each in world.mock.requests(f"/models/{name}")])
    box = world.space.client().get_session(name)
    assert box.resource["spec"].get("privileges") == ("Root" if place == "machines" else None)
    assert "PATH=" in output(box.exec("cat /tmp/environment"))
    assert box.exec(["grep", "-rlF", key, "/tmp", "/workspace", "/home/sandbox"]).stdout == ""
    box.delete()
    world.space.kubectl("delete", "secrets", "--field-selector=metadata.name!=token")


def only_mocks(world, place):
    fields = world.mock.class_fields(allowedHosts=[world.mock.api, world.mock.other])
    return fields | ({"allowedPrivileges": ["Root"]} if place == "machines" else {})
