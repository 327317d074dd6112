"""Two API groups can have a kind of one name, so a key says `Kind.group`, as kubectl does."""

from collections.abc import Iterable, Iterator

from agent.model import kinds
from agent.model.declarations import Reading
from agent.model.objects import Json, Key, key_of
from agent.model.sources import Source


def full_name(kind: str, api_version: str) -> str:
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if group else kind


def short_name(kind: str) -> str:
    return kind.partition(".")[0]


def full_key(obj: Json) -> Key:
    return key_of(obj)._replace(kind=full_name(obj["kind"], obj["apiVersion"]))


def is_named(kind: str, named: Iterable[str]) -> bool:
    """A name without a group stands for that kind in every group but ours."""
    if kind.partition(".")[2] in (kinds.CATALOG_GROUP, kinds.OWN_GROUP):
        return False
    return any(each.lower() in (kind.lower(), short_name(kind).lower()) for each in named)


def possible_keys(reading: Reading, source: Source) -> Iterator[Key]:
    """What the source's supporting documents may stand for, whichever scope their kinds have."""
    for key in (each.key for each in reading.foreign):
        if is_named(key.kind, source.also_kinds):
            yield key._replace(namespace="")
            yield key._replace(namespace=key.namespace or source.default_namespace)
