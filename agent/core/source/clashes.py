"""Two declarations that want one Secret or one ID. The one that has it already keeps it."""

from collections.abc import Iterator
from typing import Final

from agent.core.lifecycle.binding_ids import ids_of
from agent.core.store import View
from agent.model import kinds, names
from agent.model.declarations import Declaration, Problem, Reading
from agent.model.objects import Json, Key, spec_of

SECRET_PATH: Final = ("spec", "secretName")


def clashes(reading: Reading, view: View) -> Iterator[Problem]:
    groups: dict[tuple[str, ...], list[Declaration]] = {}
    for key, declaration in reading.declarations.items():
        spec = spec_of(declaration.body)
        if key.kind == kinds.BINDING.name:
            groups.setdefault(_secret_of(key, spec), []).append(declaration)
        if id_ := spec.get("externalID"):
            groups.setdefault((key.kind, id_), []).append(declaration)
    for claim, group in groups.items():
        if len(group) > 1:
            yield from _clash(claim, group, view)


def _secret_of(binding: Key, spec: Json) -> Key:
    """The lifecycle's own function would make `validate` load all of the lifecycle."""
    return Key(kinds.SECRET.name, binding.namespace, spec.get("secretName") or binding.name)


def _clash(claim: tuple[str, ...], group: list[Declaration], view: View) -> Iterator[Problem]:
    about_secret = isinstance(claim, Key)

    def has_it(declaration: Declaration) -> bool:
        live = view.get(declaration.key)
        if live is None:
            return False
        if about_secret:
            return _secret_of(declaration.key, spec_of(live)) == claim
        return claim[1] == ids_of(live).current

    holder = next(filter(has_it, group), None)
    for declaration in group:
        if declaration is not holder:
            other = holder or next(each for each in group if each is not declaration)
            where = f"{other.key} at {other.file}:{other.line}"
            if about_secret:
                message = f"the Secret `{claim[-1]}` is also that of {where}"
                yield declaration.problem(SECRET_PATH, message, "choose another name")
            else:
                message = f"the ID is also that of {where}"
                advice = f"in a copy, remove externalID and {names.ADOPT}"
                yield declaration.problem(("spec", "externalID"), message, advice)
