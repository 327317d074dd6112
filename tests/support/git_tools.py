"""Programs, keys and probes for tests of Git access."""

import os
import shutil
import subprocess
from pathlib import Path

from agent.sandbox import programs
from tests.support.repository import Repository

PACKAGES = {"ssh": "openssh", "ssh-keygen": "openssh", "gpg": "gnupg", "gpgconf": "gnupg"}


def empty_repository(path, object_format="sha1"):
    repository = Repository(path)
    shutil.rmtree(path / ".git")
    (path / "README.md").unlink()
    repository.git("init", "--initial-branch=main", f"--object-format={object_format}")
    return repository


def contents(tree):
    return {path: file.load().decode() for path, file in tree.items()}


def need(program):
    """Makes sure that the program is on PATH, from conda-forge if the machine lacks it."""
    if shutil.which(program) is None:
        os.environ["PATH"] += os.pathsep + str(programs.install(PACKAGES[program]))
    return program


def ssh_key(file, passphrase=""):
    """Writes a new key pair, and returns its private and public halves."""
    options = ["-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", file]
    subprocess.run([need("ssh-keygen"), *options], check=True)
    return file.read_bytes(), Path(f"{file}.pub").read_bytes()


def command_lines(containing):
    """Of the running processes that have this text in their arguments or environment."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            arguments = (process / "cmdline").read_bytes()
            environment = (process / "environ").read_bytes()
        except OSError:
            continue
        if os.fsencode(containing) in arguments + environment:
            found.append(os.fsdecode(arguments).replace("\0", " "))
    return found
