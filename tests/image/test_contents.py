"""Who runs in the image, and which Python packages it has."""

import subprocess
import sys
from importlib.metadata import distributions

import pytest

from tests.image.recipe import CONTEXT

GLIBC_MINORS = range(17, 42)  # Debian 13 has glibc 2.41.


def run(image, *argv):
    return subprocess.run(image.command(*argv), capture_output=True, text=True)


@pytest.fixture
def packages(image):
    [folder] = image.path("/opt/brokersync/lib").glob("python*/site-packages")
    found = (each for each in distributions(path=[str(folder)]) if each.name != "brokersync")
    return {f"{each.name}=={each.version}" for each in found}


def test_by_default_it_runs_the_agent_without_privileges(image):
    assert run(image, *image.entrypoint, "--version").stdout.startswith("brokersync ")
    assert run(image, "id").stdout.startswith("uid=65532(brokersync) gid=65532(brokersync)")
    assert "Read-only file system" in run(image, "touch", "/home/brokersync/file").stderr


def test_each_package_has_its_pinned_version(packages):
    assert packages
    assert packages <= set((CONTEXT / "constraints.txt").read_text().split())


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_each_package_has_a_wheel_for_both_architectures(image, packages, machine, tmp_path):
    version = run(image, "python", "--version").stdout.split()[1]
    platforms = [f"manylinux2014_{machine}", *(f"manylinux_2_{n}_{machine}" for n in GLIBC_MINORS)]
    target = [f"--python-version={version}", *(f"--platform={each}" for each in platforms)]
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", f"--dest={tmp_path}"]
    subprocess.run([sys.executable, "-m", "pip", *download, *target, *packages], check=True)
