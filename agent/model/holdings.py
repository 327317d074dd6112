"""What counts against a namespace's limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeAlias

from agent.model.objects import Json, Key


@dataclass(frozen=True, slots=True)
class Holding:
    """Instances with one price."""

    count: int
    monthly: dict[str, Decimal] | None  # Of each, by currency. None if it is not known.
    is_live: bool  # Otherwise they are retained, or in the recycle bin.
    example: Key


# Gives what the namespace of an instance has besides that instance.
HoldingsBesides: TypeAlias = Callable[[Json], Sequence[Holding]]
