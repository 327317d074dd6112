"""Rules about a declaration that need other objects, but no catalog."""

from collections.abc import Iterator

from agent.core import indexes
from agent.core.catalog.offerings import selector_of
from agent.core.lifecycle.binding_ids import ids_of
from agent.core.lifecycle.credentials import secret_key
from agent.core.lifecycle.parameters import BAD_PARAMETERS, InvalidParameters
from agent.core.store import View
from agent.model import kinds, names
from agent.model.declarations import Declaration, Problem, Reading, Severity
from agent.model.objects import Json, Key, annotations_of, is_deleting, key_of, spec_of
from agent.model.standings import Obstacle

ID_PATH = ("spec", "externalID")


def problems_from(declaration: Declaration, obstacle: Obstacle) -> list[Problem]:
    if isinstance(obstacle, InvalidParameters):
        return [
            declaration.problem((*obstacle.path, *each.path), each.message, each.suggestion)
            for each in obstacle.violations
        ]
    path = ("spec", "parametersFrom") if obstacle.reason == BAD_PARAMETERS else obstacle.path
    return [declaration.problem(path, obstacle.message, obstacle.suggestion)]


def clashes(reading: Reading, view: View) -> Iterator[Problem]:
    """Two declarations that want one Secret or one ID. The one that has it already keeps it."""
    groups: dict[tuple[str, ...], list[Declaration]] = {}
    for key, declaration in reading.declarations.items():
        if key.kind == kinds.BINDING.name:
            groups.setdefault(secret_key(declaration.body), []).append(declaration)
        if id_ := spec_of(declaration.body).get("externalID"):
            groups.setdefault((key.kind, id_), []).append(declaration)
    for claim, group in groups.items():
        if len(group) > 1:
            yield from _clash(claim, group, view)


def _clash(claim: tuple[str, ...], group: list[Declaration], view: View) -> Iterator[Problem]:
    about_secret = isinstance(claim, Key)

    def has_it(declaration: Declaration) -> bool:
        live = view.get(declaration.key)
        if live is None:
            return False
        return secret_key(live) == claim if about_secret else claim[1] == ids_of(live).current

    holder = next(filter(has_it, group), None)
    for declaration in group:
        if declaration is not holder:
            other = holder or next(each for each in group if each is not declaration)
            where = f"{other.key} at {other.file}:{other.line}"
            if about_secret:
                message = f"the Secret `{claim[-1]}` is also that of {where}"
                yield declaration.problem(("spec", "secretName"), message, "choose another name")
            else:
                advice = f"in a copy, remove externalID and {names.ADOPT}"
                yield declaration.problem(ID_PATH, f"the ID is also that of {where}", advice)


def check_namespace(key: Key, view: View) -> None:
    namespace = view.get(Key(kinds.NAMESPACE.name, "", key.namespace))
    if key.namespace and (namespace is None or is_deleting(namespace)):
        state = "is being deleted" if namespace else "does not exist"
        raise Obstacle(
            "NoNamespace",
            f"the namespace `{key.namespace}` {state}",
            path=("metadata", "namespace"),
            suggestion=f"create it: kubectl create namespace {key.namespace}",
        )


def check_immutable(declaration: Declaration, live: Json, wanted: Json) -> None:
    pinned, current = spec_of(declaration.body).get("externalID"), spec_of(live).get("externalID")
    if pinned and current and pinned != current and not _is_pinned_binding(declaration):
        advice = f"it is {current}; for another resource, declare another name"
        raise Obstacle("Immutable", "the ID cannot be changed", path=ID_PATH, suggestion=advice)
    before, after = selector_of(live), selector_of(wanted)
    if (before.class_field, before.class_) != (after.class_field, after.class_):
        raise Obstacle(
            "Immutable",
            "the class of an instance cannot be changed",
            path=("spec", after.class_field),
            suggestion=f"keep `{before.class_field}: {before.class_}`, or declare another name",
        )


def _is_pinned_binding(declaration: Declaration) -> bool:
    """A binding gets a new ID with every replacement, so its pin need not be its first ID."""
    adopts = annotations_of(declaration.body).get(names.ADOPT) == "true"
    return adopts and declaration.key.kind == kinds.BINDING.name


def stale_pin(declaration: Declaration, live: Json) -> Problem | None:
    pinned = spec_of(declaration.body).get("externalID")
    if _is_pinned_binding(declaration) and pinned != ids_of(live).current:
        message = "the binding has been replaced since it was pinned"
        return declaration.problem(ID_PATH, message, "run `brokersync pin`", Severity.WARNING)
    return None


def check_binding_id_is_free(declaration: Declaration, view: View) -> None:
    pinned = spec_of(declaration.body).get("externalID", "")
    holders = view.find(indexes.claimants_of(kinds.BINDING.name, pinned))
    if any(key_of(holder) != declaration.key for holder in holders):
        advice = f"for a renamed or copied binding, remove externalID and {names.ADOPT}"
        raise Obstacle("IDInUse", "another binding holds this ID", path=ID_PATH, suggestion=advice)
