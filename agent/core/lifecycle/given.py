"""One object at one moment: what every part of a lifecycle decision looks at."""

from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from agent.core.cluster.context import Context, MintEvidence, Streak
from agent.core.cluster.store import View
from agent.core.ledger.records import home_of
from agent.model import kinds, names
from agent.model.calls import Call
from agent.model.health import Health
from agent.model.journal import Journal, Operation
from agent.model.objects import Json, Key, annotations_of, is_deleting, key_of, spec_of, uid_of
from agent.model.settings import Settings
from agent.model.steps import Repair, Step


@dataclass(frozen=True, slots=True)
class ReconcileInput:
    obj: Json
    journal: Journal
    context: Context
    now: datetime

    @property
    def key(self) -> Key:
        return key_of(self.obj)

    @property
    def spec(self) -> Json:
        return spec_of(self.obj)

    @property
    def external_id(self) -> str:
        return str(self.spec.get("externalID") or "")

    @property
    def view(self) -> View:
        return self.context.view

    @property
    def settings(self) -> Settings:
        return self.context.settings

    @property
    def is_binding(self) -> bool:
        return bool(self.obj["kind"] == kinds.BINDING.name)

    @property
    def is_record(self) -> bool:
        return bool(self.obj["kind"] == kinds.RETAINED.name)

    @property
    def leaving(self) -> bool:
        return self.was_told(names.DEPROVISION) if self.is_record else is_deleting(self.obj)

    @property
    def home(self) -> str:
        """The namespace whose policies bind it."""
        return home_of(self.obj)

    @property
    def is_in_a_deleted_namespace(self) -> bool:
        namespace = self.view.get(Key(kinds.NAMESPACE.name, "", self.key.namespace))
        return namespace is not None and is_deleting(namespace)

    def annotation(self, name: str) -> str:
        return annotations_of(self.obj).get(name, "")

    def was_told(self, command: str) -> bool:
        """A command names the UID, so that it holds for no copy and no restored object."""
        return self.annotation(command) == uid_of(self.obj) != ""

    def evidence(self, id_: str) -> MintEvidence | None:
        return self.context.evidence.get(self.key, {}).get(id_)

    def streak(self, repair: Repair) -> Streak | None:
        return self.context.streaks.get(self.key, {}).get(repair.subject)

    def with_journal(self, journal: Journal) -> "ReconcileInput":
        return ReconcileInput(self.obj, journal, self.context, self.now)


@dataclass(frozen=True, slots=True)
class Intent:
    """A call, with the object and the journal to store before it. `decide` makes a Send of it."""

    recorded: ReconcileInput
    operation: Operation
    call: Call


# A part of a decision answers with a step or an intent, with the health at which to wait, or with
# a revised journal from which to decide again.
Decision: TypeAlias = Step | Intent | Health | Journal
