"""Fixtures for tests against real parts. Most tests need only `world`."""

import shutil
from contextlib import ExitStack, closing, contextmanager

import pytest

from agent.sandbox.example_broker import example_broker
from tests.support.agent import Agent
from tests.support.broker import FaultyBroker
from tests.support.cluster import Cluster
from tests.support.control_plane import control_plane
from tests.support.repository import Repository
from tests.support.world import World


@contextmanager
def new_cluster():
    with control_plane(audit=True) as plane, closing(Cluster(plane)) as cluster:
        cluster.install_crds()
        yield cluster


@pytest.fixture(scope="session")
def shared_cluster():
    with new_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def browser():
    """Playwright's event loop must be gone before the next module's async tests."""
    from playwright.sync_api import sync_playwright

    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    chromium = next(filter(None, found), "") or pytest.skip("needs `chromium` on the PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with closing(playwright.chromium.launch(executable_path=chromium, args=flags)) as browser:
            yield browser


@pytest.fixture
def private_cluster():
    """A cluster to break. In a test that asks for it, `cluster` and `world` use it too."""
    with new_cluster() as cluster:
        cluster.namespace = cluster.new_namespace()
        yield cluster


@pytest.fixture
def cluster(request):
    """An API server with the CRDs, and none of any other test's objects."""
    if "private_cluster" in request.fixturenames:
        return request.getfixturevalue("private_cluster")
    cluster = request.getfixturevalue("shared_cluster")
    cluster.wipe()
    cluster.namespace = cluster.new_namespace()
    return cluster


@pytest.fixture
def namespace(cluster):
    return cluster.namespace


@pytest.fixture
def new_broker(tmp_path_factory):
    """Starts further brokers: `new_broker(name="queue", bearer=True, tls=True)`."""
    with ExitStack() as brokers:

        def start(*, tls=False, **options):
            folder = tmp_path_factory.mktemp("tls") if tls else None
            return brokers.enter_context(closing(FaultyBroker(tls_folder=folder, **options)))

        yield start


@pytest.fixture
def broker(new_broker):
    return new_broker()


@pytest.fixture
def valkey_broker():
    with example_broker() as broker:
        yield broker


@pytest.fixture
def repo(request, tmp_path):
    """Needs no cluster. In a test that has one, declarations default to its namespace."""
    has_cluster = {"cluster", "private_cluster"} & set(request.fixturenames)
    namespace = request.getfixturevalue("namespace") if has_cluster else "default"
    return Repository(tmp_path / "repo", namespace)


@pytest.fixture
def agent(cluster, repo, tmp_path):
    agent = Agent(
        tmp_path / "agent",
        kubeconfig=cluster.kubeconfig,
        namespace=cluster.new_namespace("agent"),
        repo_url=repo.url,
    )
    with closing(agent):
        yield agent


@pytest.fixture
def empty_world(cluster, namespace, broker, repo, agent):
    """Git declares nothing."""
    return World(cluster, namespace, broker, repo, agent)


@pytest.fixture
def world(empty_world):
    """Git declares the broker, as `main` in `main-broker.yaml`. The agent has not run yet."""
    empty_world.repo.commit(empty_world.broker_declaration())
    return empty_world
