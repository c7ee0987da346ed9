"""Gives a session a private clone. Only git's own protocol crosses, so no hook or setting does, either way."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import click

from sandboxrun import Session
from sandboxrun.cli import common
from sandboxrun.cli.git_remote import remote_url

DEFAULT_IDENTITY = {"user.name": "sandbox", "user.email": "sandbox@localhost"}


def git(folder: str, *arguments: str, check: bool = True) -> str:
    # git finds our remote helper by its name, and we may have been started by our path.
    path = os.pathsep.join([os.path.dirname(sys.argv[0]), sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    # A project may keep its hooks in its tree, where a live folder lets the sandbox write.
    command = ["git", "-C", folder, "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", env=os.environ | {"PATH": path})
    except FileNotFoundError:
        raise click.ClickException("A clone needs git on this machine. Install it.") from None
    if done.returncode and check:
        raise click.ClickException(f"git {arguments[0]} failed in {folder}: {done.stderr}")
    return "" if done.returncode else done.stdout.strip()


def _url_of(session: Session) -> str:
    client = common.open_client()
    return remote_url(client.namespace, session.name, client.context, common.cluster_options()["kubeconfig"])


@dataclass(frozen=True)
class Source:
    folder: str
    # False if the folder is our temporary clone of a URL.
    is_users: bool

    @classmethod
    @contextmanager
    def open(cls, repository: str | None) -> Iterator["Source | None"]:
        if repository is None:
            yield None
        elif os.path.isdir(repository):
            git(repository, "rev-parse", "--git-dir")
            if git(repository, "status", "--porcelain", check=False):
                common.warn("Changes that are not committed stay behind.")
            yield cls(repository, is_users=True)
        else:
            # The sandbox has no network, and gets none of the user's credentials.
            with tempfile.TemporaryDirectory() as folder:
                common.status_line(f"Cloning {repository}")
                git(".", "clone", "--bare", "--", repository, folder)
                yield cls(folder, is_users=False)

    def fetch_from(self, session: Session) -> list[str]:
        """Returns the sandbox's branches that have commits which no branch here has."""
        remote = f"sandbox-{session.name}"
        self._add_remote(remote, _url_of(session))
        common.status_line("Fetching its commits")
        session.exec("git symbolic-ref -q HEAD || git branch -f detached HEAD", timeout_seconds=60)
        before = self._tips(remote)
        git(self.folder, "-c", "fetch.fsckObjects=true", "fetch", "--quiet", "--no-recurse-submodules", remote)
        common.status_line("")
        for branch, tip in before.items():
            # A later session of the same name begins anew, and the fetch has moved its branch.
            if git(self.folder, "rev-list", "-1", tip, "--not", "--branches", "--remotes", "--"):
                git(self.folder, "update-ref", f"refs/remotes/{(kept := f'{remote}-earlier/{tip[:12]}')}", tip)
                common.warn(f"What {branch} had before is now {kept}.")
        tips = self._tips(remote).items()
        return [branch for branch, tip in tips if git(self.folder, "rev-list", "-1", tip, "--not", "--branches", "--")]

    def _tips(self, remote: str) -> dict[str, str]:
        lines = git(self.folder, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", f"refs/remotes/{remote}")
        return dict(line.split(" ") for line in lines.split("\n") if line and "/HEAD " not in line)

    def clone_into(self, session: Session) -> None:
        def inside(*arguments: str) -> None:
            if not (result := session.exec(["git", *arguments])).ok:
                advice = "Use an image that has git." if result.reason == "CommandNotFound" else result.stderr
                raise click.ClickException(f"git {arguments[0]} failed in the sandbox. {result.message} {advice}")

        common.status_line("Copying the repository")
        url = _url_of(session)
        branch = git(self.folder, "symbolic-ref", "--short", "HEAD", check=False)
        inside("init", "--quiet", f"--initial-branch={branch or 'sandbox'}")
        settings = {
            name: git(self.folder, "config", name, check=False) or other for name, other in DEFAULT_IDENTITY.items()
        }
        for name, value in (
            settings | {"receive.denyCurrentBranch": "updateInstead", "receive.shallowUpdate": "true"}
        ).items():
            inside("config", "--", name, value)
        if git(self.folder, "rev-parse", "--verify", "HEAD", check=False):
            references = ["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"]
            if not branch:
                references += ["^refs/heads/sandbox", "HEAD:refs/heads/sandbox"]
            git(
                self.folder,
                "push",
                "--quiet",
                "--no-verify",
                "--no-recurse-submodules",
                "--no-signed",
                url,
                *references,
            )
        self._add_remote(f"sandbox-{session.name}", url)

    def _add_remote(self, remote: str, url: str) -> None:
        # Without tags, all that the sandbox sends stays under the remote's own name.
        addition = ["remote", "add", "--no-tags", remote, url]
        if not self.is_users:
            common.warn(f"To fetch its commits into a clone of yours: git {' '.join(addition[:-1])} '{url}'")
        elif remote in git(self.folder, "remote").split():
            git(self.folder, "remote", "set-url", remote, url)
        else:
            git(self.folder, *addition)
        common.status_line("")
