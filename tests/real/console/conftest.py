from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from tests.support.console import Console
from tests.support.waiting import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def new_console(agent, browser):
    """Starts `brokersync ui` with further flags, such as another user's --kubeconfig."""
    with ExitStack() as consoles:

        def start(*flags):
            command = agent.spawn("ui", "--no-open", *flags)
            return consoles.enter_context(closing(Console(command, browser)))

        yield start


@pytest.fixture
def console(new_console):
    """The administrator's."""
    return new_console()
