import json

import pytest

from sandboxrun.inspect.config import SandboxRunConfig, read_config


def compose(folder, **service):
    (file := folder / "docker-compose.yml").write_text(json.dumps({"services": {"default": {"image": "a"} | service}}))
    return read_config(str(file))


def test_a_compose_service_gives_its_image_limits_and_defaults(tmp_path):
    read = compose(tmp_path, mem_limit="0.5gb", cpus=2, environment=["A=b=c"], working_dir="/app", init=True)
    assert read == SandboxRunConfig(image="a", memory=str(2**29), cpu="2.0", env={"A": "b=c"}, working_dir="/app")


@pytest.mark.parametrize(
    ("service", "words"),
    [
        ({"volumes": ["a:/a"]}, "volumes"),
        ({"command": "nginx"}, "no command"),
        ({"environment": {"A": "$HOME"}}, "VARIABLES"),
        ({"working_dir": "${W}"}, "VARIABLES"),
        ({"deploy": {"resources": {"reservations": {"devices": [{"capabilities": ["gpu"]}]}}}}, "GPUs"),
    ],
)
def test_what_cannot_be_given_is_refused(tmp_path, service, words):
    with pytest.raises(ValueError, match=words):
        compose(tmp_path, **service)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_our_own_file_is_read_however_it_was_saved(tmp_path, encoding):
    (file := tmp_path / "sandboxrun.yaml").write_bytes("cpu: 2\r\nenv: {A: é}\r\n".encode(encoding))
    assert read_config(str(file)) == SandboxRunConfig(cpu="2", env={"A": "é"})
