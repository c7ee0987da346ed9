import argparse
import os
import platform
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from cluster.choice import choose
from cluster.packages import CRANE, DEVELOPMENT, GO, NODE, TILT, CondaTools, add_to_path, clients
from cluster.provider import Provider
from cluster.shell import SetupError
from dev import install

VENV_PROGRAMS = Path(sys.executable).parent


def client_tools() -> CondaTools:
    return clients(platform.system(), platform.machine(), has_kubectl=bool(shutil.which("kubectl")))


def select_cluster() -> Provider:
    """Points this process's kubectl and Helm at the chosen cluster, and at no other."""
    provider = choose()
    for name in [name for name in os.environ if name.startswith("HELM_KUBE")]:
        del os.environ[name]
    os.environ["KUBECONFIG"] = str(provider.kubeconfig)
    return provider


def up() -> None:
    provider = select_cluster()
    with install.starting(provider) as finish:
        finish()
    print(f'SandboxRun is up on the {provider.name} cluster. To use it: eval "$(make -s env)"', file=sys.stderr)


def print_env() -> None:
    folders = [VENV_PROGRAMS, *(tools.install() / "bin" for tools in (client_tools(), GO, NODE, DEVELOPMENT, CRANE))]
    print(f"export KUBECONFIG={shlex.quote(str(choose().kubeconfig))}")
    print(f'export PATH={shlex.quote(os.pathsep.join(map(str, folders)))}:"$PATH"')


def execute(command: list[str]) -> None:
    add_to_path(GO, NODE, DEVELOPMENT, CRANE)
    with suppress(SetupError):  # Linters and unit tests need no cluster.
        select_cluster()
    os.environ["PATH"] = f"{VENV_PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    os.execvp(command[0], command)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dev", description="See `make help`.")
    actions = ["up", "down", "env", "images", "release", "demo", "tilt", "generate", "check", "exec"]
    parser.add_argument("action", choices=actions)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="for exec: what to run with the tools on PATH")
    arguments = parser.parse_args()
    add_to_path(client_tools())
    match arguments.action:
        case "up":
            up()
        case "down":
            select_cluster().stop()
        case "env":
            print_env()
        case "images":
            install.publish(os.environ.get("REGISTRY", "").rstrip("/"))
        case "release":
            from dev.release import release

            release(os.environ.get("REGISTRY", "").rstrip("/"), os.environ.get("TAG", ""))
        case "demo":
            from dev.demo import demo

            demo(select_cluster())
        case "tilt":
            add_to_path(TILT)
            execute(["tilt", "up"])
        case "generate" | "check":
            from dev.generators.generate import generate

            generate(check=arguments.action == "check")
        case "exec":
            execute(arguments.command)


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
