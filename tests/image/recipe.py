"""Carries out deploy/Dockerfile without a container engine, in a Debian root from debootstrap.

It knows the instructions that the recipe uses, and fails on any other.
"""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

from agent.sandbox import programs

CONTEXT = Path(__file__).parents[2]
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
AUTHORITIES = "/run/authorities.pem"


def instructions():
    """Each as a list: the keyword, and then the words or, for RUN and ENTRYPOINT, the text."""
    text = re.sub(r"(?m)^\s*#.*\n", "", (CONTEXT / "deploy/Dockerfile").read_text())
    for line in filter(str.strip, text.replace("\\\n", "").splitlines()):
        keyword, rest = line.split(maxsplit=1)
        yield [keyword, rest] if keyword in ("RUN", "ENTRYPOINT") else shlex.split(line)


@dataclass(frozen=True)
class Image:
    root: Path
    env: dict = field(default_factory=lambda: {"PATH": DEFAULT_PATH})
    user: str = "0:0"
    workdir: str = "/"
    entrypoint: tuple = ()

    def path(self, inside):
        return self.root / Path(self.workdir, inside).relative_to("/")

    def command(self, *argv, env=None, mounts=None, writable=False):
        """Runs `argv` in the root, as the image's user and on this machine's network.

        `mounts` maps paths inside to paths outside. Only root keeps any capabilities.
        """
        uid, gid = self.user.split(":")
        accounts = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        home = next((account[5] for account in accounts if account[2] == uid), "/")
        enter = [programs.install("bubblewrap") / "bwrap", "--unshare-pid", "--die-with-parent"]
        enter += ["--bind" if writable else "--ro-bind", self.root, "/", "--chdir", self.workdir]
        enter += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run", "--clearenv"]
        for file in ("/etc/hosts", "/etc/resolv.conf"):
            enter += ["--ro-bind", file, file]
        for inside, outside in (mounts or {}).items():
            enter += ["--dir", Path(inside).parent, "--bind", outside, inside]
        for name, value in ({"HOME": home} | self.env | (env or {})).items():
            enter += ["--setenv", name, value]
        become = [f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--bounding-set=-all"]
        return [*enter, *([] if uid == "0" else ["setpriv", *become]), *argv]


def build(folder):
    """Returns the last stage. The roots of all stages are left in `folder`."""
    stages, name = {}, None
    for keyword, *words in instructions():
        print(keyword, *words, flush=True)
        if keyword == "FROM":
            parent, name = words[0], words[-1] if len(words) > 1 else "final"
            stages[name] = _start(parent, folder / name, stages)
        else:
            stages[name] = _apply(stages[name], [keyword, *words], stages)
    return stages[name]


def _start(parent, root, stages):
    if parent in stages:
        subprocess.run(["cp", "--archive", stages[parent].root, root], check=True)
        return replace(stages[parent], root=root)
    [suite] = re.fullmatch(r"debian:(\w+)-slim", parent).groups()
    subprocess.run(
        ["debootstrap", "--force-check-gpg", "--variant=minbase", suite, root], check=True
    )
    (root / "etc/hosts").touch()
    return Image(root)


def _apply(image, instruction, stages):
    match instruction:
        case ["RUN", script]:
            _run(image, script)
        case ["COPY", option, *sources, target] if option.startswith("--from="):
            stage = stages[option.removeprefix("--from=")]
            _copy([stage.path(each) for each in sources], image, target)
        case ["COPY", *sources, target]:
            _copy([CONTEXT / each for each in sources], image, target, ignored=["__pycache__"])
        case ["ENV", *settings]:
            pairs = (Template(each).substitute(image.env).split("=", 1) for each in settings)
            return replace(image, env=image.env | dict(pairs))
        case ["WORKDIR", workdir]:
            image.path(workdir).mkdir(parents=True, exist_ok=True)
            return replace(image, workdir=workdir)
        case ["USER", user]:
            return replace(image, user=user)
        case ["ENTRYPOINT", argv]:
            return replace(image, entrypoint=tuple(json.loads(argv)))
        case _:
            raise NotImplementedError(instruction)
    return image


def _run(image, script):
    """Downloads use this machine's proxy and authorities, and neither stays in the image."""
    env = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    mounts = {}
    if authorities := ssl.get_default_verify_paths().cafile:
        env |= {"SSL_CERT_FILE": AUTHORITIES, "PIP_CERT": AUTHORITIES}
        mounts = {AUTHORITIES: authorities}
    command = image.command("/bin/sh", "-c", script, env=env, mounts=mounts, writable=True)
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)


def _copy(sources, image, target, ignored=()):
    destination, ignore = image.path(target), shutil.ignore_patterns(*ignored)
    for source in sources:
        if source.is_dir():
            shutil.copytree(source, destination, symlinks=True, ignore=ignore, dirs_exist_ok=True)
        else:
            file = destination / source.name if target.endswith("/") else destination
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, file)
