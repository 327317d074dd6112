"""Everything that one plan is made from."""

from dataclasses import dataclass
from datetime import datetime

from agent.core.context import Context
from agent.core.store import View
from agent.model.declarations import Reading
from agent.model.objects import Json
from agent.model.sources import Snapshot, Source


@dataclass(frozen=True, slots=True)
class Scene:
    source: Source
    stored: Json  # The GitSource, whose status and annotations carry holds and approvals.
    snapshot: Snapshot
    context: Context
    now: datetime

    @property
    def view(self) -> View:
        return self.context.view

    @property
    def reading(self) -> Reading:
        return self.snapshot.reading
