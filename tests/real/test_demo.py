"""The demo and the getting-started page, from a wheel that is installed outside the checkout."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import distribution, distributions
from pathlib import Path

import httpx
import pytest
import yaml
from packaging.requirements import Requirement

from agent.sandbox.processes import LOOPBACK, Child, free_port
from tests.support.manifests import instance
from tests.support.repository import isolated_environ
from tests.support.waiting import PATIENCE, eventually

CHECKOUT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=CHECKOUT)
    return next(folder.glob("*.whl"))


def install(wheel, folder, extra=""):
    """A new environment with the wheel, and links to just the packages that its metadata needs."""
    succeed(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    succeed(*pip, "install", "--no-index", "--no-deps", wheel)
    [packages] = folder.glob("lib/python*/site-packages")
    [own] = distributions(path=[str(packages)])
    for package in needed_by(own, {extra}, set()):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(package.locate_file(top))
    return folder / "bin/brokersync"


def needed_by(package, extras, seen):
    for each in map(Requirement, package.requires or ()):
        applies = not each.marker or any(each.marker.evaluate({"extra": e}) for e in {"", *extras})
        if applies and (wanted := (each.name, *sorted(each.extras))) not in seen:
            seen.add(wanted)
            yield (found := distribution(each.name))
            yield from needed_by(found, each.extras, seen)


@pytest.fixture(scope="module")
def brokersync(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("with-extra"), "demo")


@pytest.fixture
def scratch():
    """The demo's TMPDIR. Its path is short, since sockets are made in it."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def environ(scratch, tmp_path):
    """A user's shell, which points at a cluster and a repository that the demo must not use."""
    nowhere = {"name": "production", "cluster": {"server": f"https://{LOOPBACK}:{free_port()}"}}
    context = {"name": "production", "context": {"cluster": "production"}}
    own = {"current-context": "production", "clusters": [nowhere], "contexts": [context]}
    (file := tmp_path / "kubeconfig").write_text(yaml.safe_dump(own))
    return isolated_environ() | {
        "TMPDIR": str(scratch),
        "KUBECONFIG": str(file),
        "BROKERSYNC_KUBECONFIG": str(file),
        "BROKERSYNC_CONTEXT": "production",
        "BROKERSYNC_PATH": "production",
        "PGSSLMODE": "require",
        "GIT_DIR": str(tmp_path / "absent"),
        "PYTHONUNBUFFERED": "1",
    }


def processes_in(folder):
    """Each process of the demo works in one of its folders."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append((process / "comm").read_text().strip())
    return found


def wait_for(demo, text):
    eventually(lambda: text in demo.output or demo.process.poll() is not None, timeout=5 * PATIENCE)
    assert text in demo.output, demo.output


def interrupt(demo, scratch):
    """Presses Ctrl-C, and checks that nothing is left. Returns the exit code."""
    if sys.platform == "linux":
        assert {"etcd", "kube-apiserver", "postgres"} <= set(processes_in(scratch))
    os.kill(demo.process.pid, signal.SIGINT)
    code = demo.process.wait(PATIENCE)
    eventually(lambda: not processes_in(scratch), describe=lambda: processes_in(scratch))
    assert list(scratch.iterdir()) == []
    assert "Traceback" not in demo.output
    return code


def test_the_demo_holds_and_getting_started_works_on_what_it_keeps(
    brokersync, environ, scratch, tmp_path
):
    with Child([brokersync, "demo", "--keep"], tmp_path / "log", cwd=tmp_path, env=environ) as demo:
        wait_for(demo, "$ brokersync run")
        assert "moved ServiceInstance shop/orders-db from shop/orders\n" in demo.output
        assert "retained" not in demo.output.partition("Delete the instance from the cluster")[0]
        for event in ("rotation", "rename", "deletion", "removal", "loss of the cluster"):
            assert f"✓ The table has survived the {event}" in demo.output
        assert "✓ The database is in the recycle bin." in demo.output
        for label in ("Kubeconfig", "Repository"):
            assert Path(re.search(f"{label}: (.*)", demo.output)[1]).exists()

        page = (CHECKOUT / "docs/getting-started.md").read_text().partition("\n## Declare")[2]
        activate = re.search(r"\$ (\. .*)", demo.output)[1]
        unconfigured = f"export GIT_CONFIG_GLOBAL={os.devnull}"
        script = "\n".join(
            [activate, unconfigured, *re.findall(r"```sh\n(.*?)```", page, re.DOTALL)]
        )
        printed = run("sh", "-c", f"exec 2>&1\n{script}", env=environ).stdout
        promised = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL))
        assert lines_of(promised) <= lines_of(printed), printed

        assert interrupt(demo, scratch) == 0


def lines_of(text):
    timeless = re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME", text)
    return set(re.sub(r"\b[0-9a-f]{7}\b", "COMMIT", timeless).splitlines())


def test_the_demo_of_the_console_follows_its_repository_until_ctrl_c(
    brokersync, environ, scratch, tmp_path
):
    with Child([brokersync, "demo", "--ui"], tmp_path / "log", cwd=tmp_path, env=environ) as demo:
        wait_for(demo, "/login?token=")
        activate = re.search(r"\$ (\. .*)", demo.output)[1]

        def shell(script):
            return succeed("sh", "-ec", f"{activate}\n{script}", env=environ)

        status = shell("brokersync status || true")
        assert "would delete ServiceInstance search/suggestions" in status
        assert re.search("billing/reminders .* failed", status)
        assert "shop/carts" in status.partition("RECYCLE BIN")[2]

        link = re.search(r"http://\S+/login\S+", demo.output)[0]
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=PATIENCE) as client:
            root = str(client.get(link).url)
            eventually(lambda: "shop/wishlists" in client.get(f"{root}diff?ref=wishlists").text)
        wait_for(demo, "For another browser")

        repository = re.search("Repository: (.*)", demo.output)[1]
        shell(
            f"git clone -q {repository} {tmp_path}/clone && cd {tmp_path}/clone\n"
            "git push -q origin origin/wishlists:main\n"
            f"kubectl -n shop wait --for=create secret/wishlists --timeout={PATIENCE}s"
        )
        assert interrupt(demo, scratch) == 0


def test_ctrl_c_in_the_middle_leaves_nothing(brokersync, environ, scratch, tmp_path):
    with Child([brokersync, "demo"], tmp_path / "log", cwd=tmp_path, env=environ) as demo:
        wait_for(demo, "Change the plan")
        assert interrupt(demo, scratch) == 130


def test_a_named_cluster_that_is_in_use_is_left_alone(brokersync, environ, cluster):
    audit = cluster.audit(user="admin")
    done = run(brokersync, "demo", "--kubeconfig", cluster.kubeconfig, env=environ)
    assert done.returncode == 2
    assert "Give the demo a new throw-away cluster" in done.stderr
    assert audit.lists()
    assert audit.writes() == []


def test_a_plain_install_does_all_but_the_demo(wheel, tmp_path, world):
    plain = install(wheel, tmp_path / "plain")
    options = {"cwd": tmp_path, "env": world.agent.env}
    refused = run(plain, "demo", **options)
    [line] = refused.stderr.splitlines()
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "the `demo` extra" in line

    import_all = (
        "import agent, importlib, pkgutil\n"
        "for each in pkgutil.walk_packages(agent.__path__, 'agent.'):\n"
        "    if not each.name.startswith(('agent.sandbox', 'agent.cli.demo.', 'agent.__main__')):\n"
        "        importlib.import_module(each.name)"
    )
    succeed(plain.with_name("python"), "-c", import_all, **options)
    world.repo.commit(instance("orders"))
    assert "kind: CustomResourceDefinition" in succeed(plain, "crds", **options)
    succeed(plain, "init", "new", **options)
    assert succeed(plain, "validate", "new", **options).startswith("3 valid declarations")
    succeed(plain, "sync", "--repo", world.repo.url, **options)
    assert world.broker.operations() == ["provision"]
