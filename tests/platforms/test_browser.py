"""Published ports in Chromium, with Vite's development server. It runs on any local cluster."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from cluster.packages import NODE, add_to_path, install_debian
from cluster.shell import run
from dev.gateway import create_key
from sandboxrun import Client
from tests.e2e.egress import output
from tests.e2e.harness import Namespace, eventually

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
]
PAGE = '<h1></h1><script type="module" src="/main.js"></script>'
SCRIPT = "document.querySelector('h1').textContent = '{}'; import.meta.hot.accept();"
# What a hostile page would try. Each attempt gives the status that it could read, or "blocked".
ATTEMPTS = """async ([api, other]) => {
    const attempt = (url, options) =>
        fetch(url, {credentials: "include", ...options}).then((each) => each.status, () => "blocked");
    document.cookie = "__Host-sandboxrun=tossed; Domain=localhost; Path=/; Secure";
    const frame = Object.assign(document.createElement("iframe"), {src: other + "/framed"});
    await new Promise((done) => { frame.onload = done; document.body.append(frame); });
    await attempt(other + "/posted", {method: "POST", mode: "no-cors"});
    const socket = new WebSocket(other.replace("http", "ws") + "/socket");
    await new Promise((done) => { socket.onerror = socket.onopen = done; });
    const worker = await navigator.serviceWorker.register("/worker.js").then(() => "registered", () => "blocked");
    return [await attempt(api + "/v1/sessions", {credentials: "omit"}), await attempt(other + "/read"), worker];
}"""


@pytest.fixture(scope="module")
def client(gateways):
    with Namespace.temporary() as space:
        yield Client(url=gateways[0], api_key=create_key(space.name, "browser"))


@pytest.fixture(scope="module")
def context():
    if not shutil.which("chromium"):
        install_debian(["chromium"])
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_context()


@pytest.fixture(scope="module")
def site(client, tmp_path_factory):
    add_to_path(NODE)
    run("npm", "install", "--no-audit", "--prefix=.", "vite@6", cwd=(folder := tmp_path_factory.mktemp("site")))
    (folder / "index.html").write_text(PAGE)
    (folder / "main.js").write_text(SCRIPT.format("first"))
    (folder / "worker.js").write_text("")
    with client.session(language="dev", network="Loopback", memory="1Gi", processes=128) as box:
        box.upload(f"{folder}{os.sep}.")
        server = box.spawn("npx vite --port 5173")
        eventually(lambda: "ready in" in server.output().stdout)
        yield box


def test_a_link_opens_a_dev_server_whose_edits_show_at_once(site, context):
    port, page = site.publish_port(5173), context.new_page()
    assert page.goto(port.url).status == 401
    # From a page of another site, as from a chat.
    page.goto(f"data:text/html,<a href='{port.link}'>open</a>")
    page.click("a")
    expect(page.locator("h1")).to_have_text("first", timeout=30_000)
    page.evaluate("window.kept = true")
    output(site.exec(["sh", "-c", 'echo "$0" >main.js', SCRIPT.format("second")]))
    expect(page.locator("h1")).to_have_text("second", timeout=30_000)
    assert page.evaluate("window.kept")
    visible = """[location.href, document.cookie, document.referrer, navigation.activation.from?.url,
        navigation.entries().map((each) => each.url)]"""
    assert "sbt_" not in str(page.evaluate(visible))
    assert page.reload().status == 200


def test_a_page_can_act_neither_on_the_api_nor_on_another_sandbox(client, site, context):
    with client.session(network="Loopback") as victim:
        server = victim.spawn("python -m http.server 8000")
        eventually(lambda: victim.exec(["bash", "-c", ": >/dev/tcp/127.0.0.1/8000"]).ok)
        (page := context.new_page()).goto((port := victim.publish_port(8000)).link)
        expect(page.locator("h1")).to_contain_text("Directory listing")
        (hostile := context.new_page()).goto(site.publish_port(5173).link)
        expect(hostile.locator("h1")).not_to_be_empty(timeout=30_000)
        assert hostile.evaluate(ATTEMPTS, [client.url, port.url]) == [401, "blocked", "blocked"]
        with hostile.expect_response(f"{port.url}/navigated") as navigated:
            hostile.evaluate("(url) => { location = url + '/navigated' }", port.url)
        assert navigated.value.status == 403
        assert "another origin" in navigated.value.text()
        assert page.goto(f"{port.url}/own").status == 404
        seen = server.output().stderr
        assert [path for path in ("framed", "posted", "socket", "read", "navigated", "own") if f"/{path}" in seen] == [
            "own"
        ]


def test_a_page_of_the_users_own_works_with_a_sandbox_token(client, site, context):
    (page := context.new_page()).goto(site.publish_port(5173).link)
    expect(page.locator("h1")).not_to_be_empty(timeout=30_000)
    call = """async ([url, token]) => {
        const body = JSON.stringify({command: "echo 42"});
        const answer = await fetch(url, {method: "POST", body, headers: {authorization: "Bearer " + token}});
        return (await answer.json()).stdout;
    }"""
    assert page.evaluate(call, [f"{client.url}/v1/sessions/{site.name}/exec", site.token(["exec"])]) == "42\n"
    page.goto(f"{client.url}/docs")
    expect(page.locator("h3").first).to_contain_text("/v1/runs")
