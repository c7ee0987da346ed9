"""Docker's builds, Compose and snapshots in a sandbox. It runs on any local cluster."""

import subprocess

import pytest

from cluster.registry import ADDRESS
from dev.images import STOCK_IMAGE
from sandboxrun import NotStartedError
from tests.e2e.egress import CURL, output
from tests.e2e.harness import eventually, unique
from tests.e2e.machines import in_container

SERVER = r"""
socket(my $s, 2, 1, 0); bind($s, pack("Sna4x8", 2, 8000, "\0\0\0\0")) or die; listen($s, 9);
while (accept(my $c, $s)) {
    my $first = <$c>; 1 while <$c> ne "\r\n"; print $c "HTTP/1.0 200 OK\r\n\r\n$first"; close $c
}
"""
COMPOSE = """
services:
  web:
    build: web
    ports: ["8080:8000"]
    healthcheck: {{test: curl --silent localhost:8000, interval: 1s, retries: 30}}
  client:
    image: {image}
    depends_on: {{web: {{condition: service_healthy}}}}
    command:
      - bash
      - -c
      - |
        {curl} http://web:8000/by-name
        exec 3<>/dev/tcp/web/8000; printf 'raw\\n\\r\\n' >&3; cat <&3
        {curl} https://{api}/unlogged
        {curl} --noproxy '*' https://{api}/unlogged
"""


@pytest.fixture(scope="module")
def box(machines):
    with machines.engine() as made:
        yield made


def test_a_build_reaches_its_hosts_and_keeps_nothing_of_ours(machines, box, tools_image):
    box.write(
        "plain/Dockerfile",
        f"FROM {tools_image}\nRUN {CURL} https://{machines.mock.api}/unlogged >/fetched; sleep 999 &\n",
    )
    output(box.exec("docker build --tag plain plain", timeout_seconds=120))
    assert output(box.exec("docker run --rm plain cat /fetched", user="sandbox", timeout_seconds=60)) == "ok\n"
    assert "31280" not in output(box.exec("docker image inspect plain; docker history --no-trunc plain"))


@pytest.mark.parametrize("network", ["bridge", "host"])
def test_a_container_needs_no_proxy_settings(machines, box, tools_image, network):
    fetch = f"docker run --rm --network {network} {tools_image} {CURL} --noproxy '*' https://%s/unlogged"
    assert output(box.exec(fetch % machines.mock.api, timeout_seconds=60)) == "ok\n"
    assert box.exec(fetch % machines.mock.unlisted, timeout_seconds=60).exit_code == 6


def test_two_services_of_a_compose_file_talk_to_each_other(machines, box, tools_image):
    box.write("app/web/Dockerfile", f'FROM {tools_image}\nCOPY server.pl /\nCMD ["perl", "/server.pl"]\n')
    box.write("app/web/server.pl", SERVER)
    box.write("app/compose.yaml", COMPOSE.format(image=tools_image, curl=CURL, api=machines.mock.api))
    output(box.exec("docker compose up --detach && docker wait app-client-1", working_dir="app", timeout_seconds=180))
    printed = output(box.exec("docker logs app-client-1"))
    assert printed == "GET /by-name HTTP/1.1\r\nHTTP/1.0 200 OK\r\n\r\nraw\nok\nok\n"
    assert output(box.exec(f"{CURL} http://localhost:8080/published")) == "GET /published HTTP/1.1\r\n"
    assert output(box.exec(f"docker exec app-web-1 {CURL} https://{machines.mock.api}/unlogged")) == "ok\n"
    output(box.exec("docker compose down --timeout 1", working_dir="app", timeout_seconds=90))
    eventually(lambda: not box.exec("pgrep -f '^runner relay'").ok, seconds=15)


def test_a_container_that_fills_the_memory_dies_alone_and_a_killed_engine_comes_back(box, tools_image):
    assert in_container(box, tools_image, "perl -e 'push @a, 1 x 2**20 while 1'").exit_code == 137
    assert output(in_container(box, tools_image, "echo alive")) == "alive\n"
    output(box.exec("pkill -9 dockerd; sleep 0.5"))
    eventually(lambda: box.exec("docker info").ok)
    assert output(in_container(box, tools_image, "echo back")) == "back\n"


def test_an_image_without_an_engine_says_so(machines, registry):
    with (
        pytest.raises(NotStartedError, match="has no dockerd"),
        machines.session("Engine", image=STOCK_IMAGE.reference(registry)),
    ):
        pass


def test_an_engine_keeps_its_images_and_volumes_and_plain_docker_starts_a_template(
    machines, tools_image, stock, tmp_path
):
    with machines.session(image=stock, allow=[machines.mock.api]) as prepared:
        machines.install_package(prepared)
        output(prepared.exec("echo work >w"))
        template = prepared.save(f"{ADDRESS}/{unique('template')}:1")
    subprocess.run(["crane", "pull", template, file := tmp_path / "template.tar"], check=True, capture_output=True)
    with machines.session("Engine", allow=[machines.mock.api], storage="1Gi", cpu=2) as box:
        output(
            box.exec(f"docker run --volume data:/data {tools_image} sh -c 'echo kept >/data/a'", timeout_seconds=120)
        )
        box.suspend()
        box.resume()
        again = f"docker ps --all --quiet; docker run --pull=never --volume data:/data {tools_image} cat /data/a"
        assert output(box.exec(again, timeout_seconds=60)) == "kept\n"
        with machines.space.client().session(source=box) as copy:
            assert output(copy.exec(again, timeout_seconds=60)) == "kept\n"
        with file.open("rb") as archive:
            loaded = output(box.exec("docker load --quiet", stdin=archive)).split()[-1]
        assert (
            output(box.exec(["docker", "run", "--entrypoint=sh", loaded, "-c", "mocked; cat w"], timeout_seconds=60))
            == "installed\nwork\n"
        )


def test_a_session_resumes_with_settings_that_break_its_engine_and_can_mend_them(machines):
    with machines.session("Engine", storage="1Gi", cpu=2) as box:
        box.write("/etc/docker/daemon.json", "{")
        box.suspend()
        box.resume()
        assert not box.exec("docker info").ok
        output(box.exec("rm /etc/docker/daemon.json"))
        eventually(lambda: box.exec("docker info").ok, seconds=60)
