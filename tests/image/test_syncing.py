"""The chart's workloads, run from the image. Between them they use each of its programs."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack

import pytest

from agent.sandbox import programs
from agent.sandbox.processes import LOOPBACK, free_port
from tests.image.container import Container
from tests.support.agent import QUICK
from tests.support.chart import DEPLOY, HOME, helm
from tests.support.encrypting import encrypted, key_file
from tests.support.examples import example
from tests.support.git_tools import need, ssh_key
from tests.support.manifests import binding, instance
from tests.support.served import Served, github_push
from tests.support.waiting import PATIENCE, eventually
from tests.support.web_stub import web_stub


@pytest.fixture
def install(image, world, tmp_path):
    """Installs the chart with these values, and starts its container."""
    cluster, kubeconfig = world.cluster, f"--kubeconfig={world.cluster.kubeconfig}"
    cluster.kubectl("apply", "-f", DEPLOY / "manifests/namespace.yaml")
    world.agent.namespace = HOME

    def start(mode, **values):
        values |= {"mode": mode, "extraArgs": QUICK}
        helm("install", "brokersync", DEPLOY / "chart", "--skip-crds", kubeconfig, values=values)
        cleanup.callback(helm, "uninstall", "brokersync", kubeconfig)
        found = cluster.kubectl("get", mode, "brokersync", "-n", HOME, "-o", "json")
        spec = json.loads(found.stdout)["spec"]
        template = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]
        container = Container(image, cluster, template, tmp_path / "pod")
        cleanup.callback(lambda: print(container.logs))
        return cleanup.enter_context(container)

    with ExitStack() as cleanup:
        yield start


@pytest.fixture
def openpgp_key(repo, monkeypatch):
    """Signs the repository's commits from now on, and gives the public key."""
    gpg, signer = [need("gpg"), "--batch", "--quiet"], "release@example.com"
    with tempfile.TemporaryDirectory() as keyring:  # Short enough for the path of a socket.
        monkeypatch.setenv("GNUPGHOME", keyring)
        subprocess.run([*gpg, "--passphrase=", "--quick-gen-key", signer, "ed25519"], check=True)
        sign_commits(repo, "openpgp", signer)
        yield subprocess.check_output([*gpg, "--export", "--armor", signer], text=True)
        subprocess.run([need("gpgconf"), "--kill", "gpg-agent"], check=True)


def sign_commits(repo, form, key):
    for name, value in {
        "commit.gpgSign": "true",
        "gpg.format": form,
        "user.signingKey": key,
    }.items():
        repo.git("config", name, value)


def test_a_cronjob_syncs_a_signed_and_encrypted_overlay_over_ssh_and_keeps_a_ledger(
    install, world, hosted, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(programs.install("go-sops", "age")), prepend=os.pathsep)
    cluster, gitea = world.cluster, hosted.gitea
    _, signer = ssh_key(tmp_path / "signer")
    sign_commits(world.repo, "ssh", tmp_path / "signer")
    login = gitea.ssh_credentials(passphrase="open sesame")
    cluster.put_secret("git", {key: value.decode() for key, value in login.items()}, HOME)
    cluster.put_secret("signers", {"ci.pub": signer.decode()}, HOME)
    cluster.put_secret("age", {"key.txt": key_file()}, HOME)
    orders = instance("orders", namespace=world.namespace, parameters={"password": "s3cret"})
    resources = "resources: [main-broker.yaml, orders.yaml, orders-binding.yaml]\n"
    files = {"orders.yaml": encrypted(orders), "kustomization.yaml": f"{resources}nameSuffix: -eu"}
    hosted.push(files, binding("orders"))

    source = {"repo": gitea.ssh_url(hosted.name), "ledger": "ledger", "ledgerSecret": "git"}
    source |= {"gitSecret": "git", "verifySecret": "signers", "decryptionSecret": "age"}
    assert install("cronjob", source=source).process.wait(2 * PATIENCE) == 0

    [(instance_id, held)] = world.broker.instances.items()
    [bound] = world.broker.bindings.values()
    assert held.parameters == {"password": "s3cret"}
    assert cluster.secret("orders-eu")["password"] == bound.credentials["password"]
    commits = f"/repos/{gitea.user}/{hosted.name}/git/commits/ledger.diff"
    assert instance_id in gitea.api.get(commits).text


def test_a_deployment_syncs_a_signed_chart_over_https_and_tells_of_an_unsigned_commit(
    install, world, hosted, openpgp_key
):
    cluster = world.cluster
    cluster.put_secret("git", hosted.credentials, HOME)
    cluster.put_secret("signers", {"release.asc": openpgp_key}, HOME)
    cluster.put_secret("hook", {"token": "s3cret"}, HOME)
    signed = hosted.push(example("helm", under="shop/"))
    source = {"repo": hosted.url, "helm": True, "defaultNamespace": world.namespace}
    source |= {"gitSecret": "git", "verifySecret": "signers", "notifySecret": "notify"}
    polling = {"schedule": "0 3 * * *", "timeZone": "Asia/Tokyo", "webhookSecret": "hook"}

    with web_stub() as chat:
        cluster.put_secret("notify", {"urls": chat.url.replace("http", "json")}, HOME)
        deployment = {"host": LOOPBACK, "port": free_port(), **polling}
        served = Served(install("deployment", source=source, deployment=deployment))
        world.wait_until_synced(signed)
        [bound] = world.broker.bindings.values()
        assert cluster.secret("shop-orders")["password"] == bound.credentials["password"]
        assert all(served.get(path).is_success for path in ("/healthz", "/readyz", "/metrics"))

        world.repo.git("config", "commit.gpgSign", "false")
        hosted.push(instance("unsigned"))
        assert served.post(*github_push(hosted.url, "s3cret")).is_success
        eventually(lambda: any(b"is not signed" in each.body for each in chat.requests))
    assert world.broker.operations() == ["provision", "bind"]
