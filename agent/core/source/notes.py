"""What a reviewer should know about a change beyond its fields and its calls."""

from agent.core.catalog.offerings import SCHEMA_FIELDS
from agent.core.parameters import schema_gaps
from agent.core.source.scene import Scene
from agent.model import kinds
from agent.model.journal import Verb
from agent.model.objects import spec_of
from agent.model.plans import Change
from agent.model.times import format_duration


def notes_on(change: Change, scene: Scene) -> tuple[str, ...]:
    before = spec_of(change.before) if change.before else {}
    after = spec_of(change.after) if change.after else {}
    notes = []
    if Verb.UPDATE in change.operations:
        dropped = (before.get("parameters") or {}).keys() - (after.get("parameters") or {}).keys()
        if listed := ", ".join(f"`{name}`" for name in sorted(dropped)):
            notes.append(f"Brokers may keep the last value of a removed parameter: {listed}.")
    if change.key.kind == kinds.BINDING.name and change.operations[-2:] == (Verb.BIND, Verb.UNBIND):
        overlap = format_duration(scene.context.settings.rotation_overlap)
        notes.append(f"The Secret gets new credentials. The old ones are revoked after {overlap}.")
    if after.get("parametersFrom") and change.operations:
        notes.append("Not checked: the parameters that come from Secrets.")
    for verb in {Verb.PROVISION, Verb.UPDATE} & set(change.operations):
        schema = spec_of(change.plan_after or {}).get(SCHEMA_FIELDS[verb])
        if schema and (gaps := schema_gaps(schema)):
            notes.append(f"Not fully checked, as the broker's schema is broken: {gaps[0]}.")
    return tuple(notes)
