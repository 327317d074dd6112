"""A real Git repository that knows nothing of the user's Git configuration."""

import os
import subprocess

import yaml

from agent.model.kinds import KINDS
from tests.support.manifests import binding, broker_declaration, instance

__all__ = ["AUTHOR", "Repository", "binding", "broker_declaration", "instance", "isolated_environ"]

AUTHOR = "author@example.com"


def isolated_environ():
    """This process's environment, less whatever would steer Git or the agent."""
    steering = ("GIT_", "BROKERSYNC_", "KUBE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(steering)}
    return kept | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Repository:
    """The agent fetches straight from `url`, so a commit is a push. Changes return the commit."""

    def __init__(self, path, namespace="default"):
        self.path, self.url, self.namespace = path, str(path), namespace
        path.mkdir(parents=True)
        self.git("init", "--initial-branch=main")
        self.commit({"README.md": "Services\n"})

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def commit(self, *changes, remove=(), author=AUTHOR, message="Change services", amend=False):
        """Commits the working tree, after `write(*changes)`. To amend is to force push."""
        for name in remove:
            self.git("rm", "-r", "--force", "--", self._file(name))
        self.write(*changes)
        self.git("add", "--all")
        options = ["--allow-empty", f"--author=Author <{author}>", f"--message={message}"]
        self.git("commit", *options, *(["--amend"] if amend else []))
        return self.head

    def write(self, *changes):
        """Edits the working tree. A change is an object, or a mapping of paths to contents.

        Contents are an object, a list of them, text or bytes. A bare object gets a file of its own:
        `orders.yaml` for an instance, `orders-binding.yaml` for a binding, and so on.
        """
        for change in changes:
            files = {_default_path(change): change} if "apiVersion" in change else change
            for name, contents in files.items():
                file = self.path / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(self._render(contents))

    def remove(self, *names, **options):
        """Removes files or folders in one commit. The `.yaml` may be left out."""
        return self.commit(remove=names, **options)

    def move(self, old, new, **options):
        (self.path / new).parent.mkdir(parents=True, exist_ok=True)
        self.git("mv", "--", self._file(old), new)
        return self.commit(**options)

    def reset(self, commit):
        """Moves the branch, as a force push does."""
        self.git("reset", "--hard", commit)

    def tag(self, name, *, annotated=False):
        self.git("tag", "--force", *([f"--message={name}"] if annotated else []), name)

    def switch(self, branch):
        """Starts the branch if it is new."""
        exists = self.git("branch", "--list", branch)
        self.git("switch", *([] if exists else ["--create"]), branch)

    def git(self, *args):
        identity = ["-c", "user.name=Committer", "-c", "user.email=committer@example.com"]
        quiet = ["-c", f"core.excludesFile={os.devnull}", "-c", "maintenance.auto=false"]
        command = ["git", *identity, *quiet, *args]
        done = subprocess.run(
            command, cwd=self.path, env=isolated_environ(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _file(self, name):
        return name if os.path.lexists(self.path / name) else f"{name}.yaml"

    def _render(self, contents):
        if isinstance(contents, bytes):
            return contents
        if isinstance(contents, str):
            return contents.encode()
        objects = contents if isinstance(contents, list) else [contents]
        return yaml.safe_dump_all(map(self._in_namespace, objects), sort_keys=False).encode()

    def _in_namespace(self, obj):
        kind = KINDS.get(obj.get("kind"))
        if not kind or not kind.namespaced or "namespace" in obj["metadata"]:
            return obj
        return obj | {"metadata": obj["metadata"] | {"namespace": self.namespace}}


def _default_path(obj):
    kind = obj["kind"].removeprefix("Cluster").removeprefix("Service").lower()
    name = obj["metadata"]["name"]
    return f"{name}.yaml" if kind == "instance" else f"{name}-{kind}.yaml"
