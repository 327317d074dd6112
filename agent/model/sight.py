"""Which cluster a command has read, and how much of it."""

from dataclasses import dataclass, field

from agent.model.kinds import Kind
from agent.model.objects import Json, Key


@dataclass(frozen=True, slots=True)
class ClusterName:
    context: str  # Empty in a pod.
    server: str

    def __str__(self) -> str:
        return f"{self.context} ({self.server})" if self.context else self.server


@dataclass(frozen=True, slots=True)
class Excerpt:
    """What the agent has told a team of the objects outside its namespace."""

    sources: list[Json] = field(default_factory=list)  # As in an overview.
    objects: dict[str, list[Json]] = field(default_factory=dict)  # By kind.
    failure: str = ""  # Why it has told nothing.


@dataclass(frozen=True, slots=True)
class Sight:
    """What was not seen may well exist."""

    cluster: ClusterName
    namespace: str = ""  # The only one that was read, unless all were.
    hidden_kinds: tuple[Kind, ...] = ()  # Cluster-scoped ones.
    hidden_sources: tuple[Key, ...] = ()  # They manage something in the namespace, from outside.
    excerpt: Excerpt = field(default_factory=Excerpt, compare=False)

    @property
    def unseen(self) -> list[str]:
        """In words."""
        others = [f"every namespace but {self.namespace}"] if self.namespace else []
        sources = (f"{key}, with its settings, holds and problems" for key in self.hidden_sources)
        kinds = (f"any {kind.name}" for kind in self.hidden_kinds)
        untold = [f"what the agent knows of these: {why}"] if (why := self.excerpt.failure) else []
        return [*others, *sources, *kinds, *untold]
