"""Resources of other kinds than ours: what the cluster serves, and the writes to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, TypeAlias

from agent.model.kinds import Kind
from agent.model.objects import Json

FIELD_MANAGER: Final = "brokersync"


@dataclass(frozen=True, slots=True)
class Served:
    """What API discovery says. The preferred version of each group comes first."""

    kinds: Mapping[tuple[str, str], Kind] = field(default_factory=dict)  # By apiVersion and name.
    broken: frozenset[str] = frozenset()  # API versions that are registered, but do not answer.


@dataclass(frozen=True, slots=True)
class Apply:
    """A server-side apply, onto exactly this version if the object exists."""

    kind: Kind
    obj: Json = field(repr=False)
    version: str = ""


@dataclass(frozen=True, slots=True)
class Disown:
    """The object stays, without the marks of its source."""

    kind: Kind
    obj: Json = field(repr=False)


@dataclass(frozen=True, slots=True)
class Prune:
    kind: Kind
    obj: Json = field(repr=False)


SupportingWrite: TypeAlias = Apply | Disown | Prune
