"""How a command names an object, and finds it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Final

import typer

from agent.cli.flags import flag
from agent.model import kinds
from agent.model.errors import ForbiddenError, PermanentError
from agent.model.kinds import Kind
from agent.model.objects import Json, Key, key_of, spec_of

if TYPE_CHECKING:
    from agent.kube.api import Api

_FORM: Final = "[KIND/][NAMESPACE/]NAME"
_SHORT_NAMES: Final = {
    "instance": (kinds.INSTANCE,),
    "binding": (kinds.BINDING,),
    "broker": kinds.BROKERS,
    "retained": (kinds.RETAINED,),
    "source": (kinds.SOURCE,),
}

Target = Annotated[
    str, typer.Argument(metavar=_FORM, help="Such as orders, shop/orders or binding/shop/orders.")
]
Namespace = Annotated[
    str | None,
    flag("For a name that states none. By default the current one.", "--namespace", "-n"),
]


async def list_all(api: "Api", among: Sequence[Kind]) -> list[Json]:
    return [obj for kind in among for obj in (await api.list(kind))[0]]


async def find_all(api: "Api", target: str, among: Sequence[Kind], namespace: str) -> list[Json]:
    """Every object that the words could mean, and at least one. `namespace` is the default."""
    found: dict[Key, Json] = {}
    hidden = []
    for key in possible_keys(target, among, namespace):
        try:
            found |= {key_of(obj): obj for obj in await _look_up(api, key)}
        except ForbiddenError:
            hidden.append(str(key))
    if hidden and not found:
        raise ForbiddenError(
            f"`{target}` names nothing that you may read: it is forbidden to look for "
            f"{' or '.join(hidden)}. Check the name and -n, or ask the administrator."
        )
    if not found:
        *others, last = dict.fromkeys(kind.name for kind in among)
        listed = f"{', '.join(others)} or {last}" if others else last
        where = "" if "/" in target else f" in the namespace {namespace}"
        raise PermanentError(
            f"`{target}` names no {listed}{where}. "
            f"Write {_FORM}; `brokersync status` lists what there is."
        )
    return list(found.values())


async def find_one(api: "Api", target: str, among: Sequence[Kind], namespace: str) -> Json:
    found = await find_all(api, target, among, namespace)
    if len(found) > 1:
        raise PermanentError(f"`{target}` is ambiguous. Write {choices(found)}.")
    return found[0]


def choices(objects: Sequence[Json]) -> str:
    """The objects, in words that each mean only one of them."""
    return " or ".join(f"{obj['kind'].lower()}/{key_of(obj).path}" for obj in objects)


def possible_keys(target: str, among: Sequence[Kind], default: str) -> Iterator[Key]:
    """`a/b` is read both ways, since a namespace may be called `broker`."""
    first, _, rest = target.partition("/")
    named = [kind for kind in among if _is_called(kind, first.lower())]
    for path, candidates in ((target, among), (rest, named)):
        *place, name = parts = path.split("/")
        if len(place) > 1 or any(part in ("", ".", "..") for part in parts):
            continue
        for kind in candidates:
            if kind.namespaced or kind is kinds.RETAINED:
                yield Key(kind.name, place[0] if place else default, name)
            elif not place:
                yield Key(kind.name, "", name)


def namespace_in(target: str, among: Sequence[Kind]) -> str:
    """The one that the words state, if any. A first word that is a kind is taken for one."""
    keys = (key for key in possible_keys(target, among, "") if key.name)
    return next((key.namespace for key in reversed([*keys])), "")


def _is_called(kind: Kind, word: str) -> bool:
    spellings = (kind.name.lower(), kind.plural, kind.crd_name, f"{kind.name.lower()}.{kind.group}")
    return word in spellings or kind in _SHORT_NAMES.get(word.removesuffix("s"), ())


async def _look_up(api: "Api", key: Key) -> list[Json]:
    if key.kind != kinds.RETAINED.name:
        obj = await api.get(key)
        return [obj] if obj else []
    # A record also answers to the name of the instance that it was.
    records, _ = await api.list(kinds.RETAINED)
    former = (key.namespace, key.name)
    return [each for each in records if key_of(each).name == key.name or _origin(each) == former]


def _origin(record: Json) -> tuple[str, str]:
    origin = spec_of(record).get("origin") or {}
    return origin.get("namespace", ""), origin.get("name", "")
