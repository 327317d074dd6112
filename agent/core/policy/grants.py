"""What the administrator can grant a tenant's source, by annotating its Namespace."""

from collections.abc import Callable, Iterable, Mapping
from typing import Final, NamedTuple

from agent.core.policy.choices import is_among
from agent.model import names
from agent.model.supporting import is_named


def _entries(text: str) -> list[str]:
    return [entry for entry in map(str.strip, text.split(",")) if entry]


class Grant(NamedTuple):
    """A list of what is allowed, as a ServicePolicy's `plans` is."""

    annotation: str
    act: str  # What a source may not do without it.
    default: str = ""
    matches: Callable[[str, Iterable[str]], bool] = is_among
    entries: Callable[[str], list[str]] = _entries

    def covers(self, value: str, annotations: Mapping[str, str]) -> bool:
        return self.matches(value, self.entries(annotations.get(self.annotation, self.default)))


NAMESPACES: Final = Grant(names.GRANT_NAMESPACES, "declare anything in the namespace `{}`")
PLANS: Final = Grant(names.GRANT_PLANS, "use the plan `{}`", default="*")
KINDS: Final = Grant(names.GRANT_KINDS, "declare a {}", matches=is_named)
CONTEXT: Final = Grant(names.GRANT_CONTEXT, "set `{}` in the context")
IDS: Final = Grant(
    names.GRANT_IDS,
    "name an ID that is not on record as its own",
    entries=lambda word: ["*"] if word == "true" else [],
)
