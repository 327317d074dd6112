"""Large requests are stored as digests, since spec and status share etcd's limit of 1.5 MiB.

Their values are taken from the spec again, for as long as that still has them.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Final

from agent.core.text.digests import canonical, digest
from agent.model.journal import Journal, Request
from agent.model.objects import Json

EVERY: Final = "*"  # In place of parameter names that are too many to list.
_LARGEST: Final = 64_000  # Bytes of a request's parameters, and of its transforms.
_LARGEST_LEFTOVER: Final = 1_000  # There may be many, and a removal sends neither.
_MOST_NAME_BYTES: Final = 8_000


def inline_part(request: Request) -> Json:
    return {k: v for k, v in request.parameters.items() if k not in request.secret_digests}


def inline_digest(request: Request) -> str:
    return request.inline_digest or digest(inline_part(request))


def value_digests(request: Request) -> dict[str, str] | None:
    """By name, unless the names were too many to keep."""
    if request.inline_digest:
        return request.value_digests or None
    return {name: digest(value) for name, value in inline_part(request).items()}


def listable_digests(request: Request, largest: int = _MOST_NAME_BYTES) -> dict[str, str]:
    """None at all if their names take too much room."""
    digests = value_digests(request) or {}
    return {} if _exceeds([*digests], min(largest, _MOST_NAME_BYTES)) else digests


def transforms_digest(request: Request) -> str:
    return request.transforms_digest or digest(request.transforms)


def named(names: Collection[str], parameters: Json) -> set[str]:
    return set(parameters if EVERY in names else names)


def abridged(request: Request, largest: int = _LARGEST) -> Request:
    if not request.inline_digest and _exceeds(inline := inline_part(request), largest):
        request = replace(
            request,
            parameters={k: v for k, v in request.parameters.items() if k not in inline},
            inline_digest=inline_digest(request),
            value_digests=listable_digests(request, largest),
        )
    if not request.transforms_digest and _exceeds(request.transforms, largest):
        sources = tuple(each for each in request.transforms if each.get("addKeysFrom"))
        request = replace(request, transforms=sources, transforms_digest=transforms_digest(request))
    return request


def abridged_journal(journal: Journal) -> Journal:
    accepted, operation = journal.accepted, journal.operation
    is_small = not (journal.leftovers or journal.doubted or (operation and operation.sent_keys))
    if is_small and all(abridged(each) is each for each in journal.requests):
        return journal
    if operation:
        request, sent = abridged(operation.request), _few(operation.sent_keys)
        operation = replace(operation, request=request, sent_keys=sent)
    return replace(
        journal,
        accepted=abridged(accepted) if accepted else None,
        operation=operation,
        leftovers=tuple(replace(e, request=_for_removal(e.request)) for e in journal.leftovers),
        doubted=_few(journal.doubted),
    )


def _for_removal(request: Request) -> Request:
    context = {} if _exceeds(request.context, _LARGEST_LEFTOVER) else request.context
    request = abridged(request, _LARGEST_LEFTOVER)
    # An instance has only one, whose digests tell what a repeated provision has changed.
    digests = {} if request.binding_id else request.value_digests
    return replace(request, value_digests=digests, context=context)


def _few(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    return (EVERY,) if _exceeds(names, _LARGEST // 2) else names


def _exceeds(value: Any, size: int) -> bool:
    if not value:
        return False
    text = canonical(value)
    return len(text) + 5 * sum(map(text.count, b"<>&")) > size  # Go writes each as six bytes.
