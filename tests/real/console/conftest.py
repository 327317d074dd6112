from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from tests.real.console.scene import Scene
from tests.support.agent import Agent
from tests.support.broker import FaultyBroker
from tests.support.console import Console
from tests.support.repository import Repository
from tests.support.waiting import PATIENCE
from tests.support.world import World

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def scene(shared_cluster, tmp_path_factory):
    """No test of its module may ask for `world` or `cluster`, which would wipe it."""
    cluster, folder = shared_cluster, tmp_path_factory.mktemp("scene")
    cluster.wipe()
    cluster.namespace = cluster.new_namespace("shop")
    repo = Repository(folder / "repo", cluster.namespace)
    home = cluster.new_namespace("agent")
    agent = Agent(
        folder / "agent", kubeconfig=cluster.kubeconfig, namespace=home, repo_url=repo.url
    )
    with closing(FaultyBroker()) as broker, closing(agent):
        yield Scene(World(cluster, cluster.namespace, broker, repo, agent))


@pytest.fixture
def new_console(request, browser):
    """Starts `brokersync ui` with further flags, such as another user's --kubeconfig."""
    fixture = request.getfixturevalue
    agent = fixture("scene").agent if "scene" in request.fixturenames else fixture("agent")
    with ExitStack() as consoles:

        def start(*flags):
            command = agent.spawn("ui", "--no-open", *flags)
            consoles.callback(command.kill)
            return consoles.enter_context(closing(Console(command, browser)))

        yield start


@pytest.fixture
def console(new_console):
    """The administrator's."""
    return new_console()
