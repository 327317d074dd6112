"""Publishes each broker's offerings as classes and plans."""

from typing import Final

from agent.core.catalog.decide import conclude, decide
from agent.loops.driver import Rules
from agent.model import kinds

CATALOG: Final = Rules(kinds.BROKERS, decide, conclude)
