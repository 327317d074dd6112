"""Brokers quote requests and credentials in their messages. This finds what not to repeat."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from agent.core import indexes
from agent.core.lifecycle.case import Case
from agent.core.lifecycle.credentials import PUBLIC_ENTRIES, secret_key
from agent.core.lifecycle.parameters import sources_of
from agent.core.lifecycle.relatives import family_of
from agent.core.redaction import scrub
from agent.model import kinds
from agent.model.calls import Call
from agent.model.journal import Operation, Verb
from agent.model.objects import Key, secret_data, spec_of

_MOST_BINDINGS_READ = 50


def safe_words(case: Case, operation: Operation, call: Call, words: str) -> str:
    if not words:
        return ""
    leftover = case.journal.leftover(operation.request.id)
    if operation.verb is Verb.UNBIND and leftover and not leftover.orphan:
        return "its words are withheld, as they may quote credentials that no Secret holds now"
    sent = (call.body or {}).get("parameters", {})
    just_sent = [sent.get(name) for name in operation.request.secret_digests]
    return scrub(words, [*call.endpoint.secrets, *just_sent, *_family_secrets(case, operation)])


def _family_secrets(case: Case, operation: Operation) -> Iterator[Any]:
    if case.is_record:
        return
    family = family_of(case.obj)
    bindings = case.view.find(indexes.bindings_naming(family))[:_MOST_BINDINGS_READ]
    members = [case.obj, *filter(None, [case.view.get(family)]), *bindings]
    sources = {*operation.request.parameters_from}
    sources.update(source for member in members for source in sources_of(spec_of(member)))
    for name, key in sorted(sources):
        secret = case.context.read(Key(kinds.SECRET.name, family.namespace, name))
        yield from _readings(secret_data(secret or {}).get(key, b""))
    for member in members:
        if member["kind"] == kinds.BINDING.name:
            data = secret_data(case.context.read(secret_key(member)) or {})
            for entry in data.keys() - PUBLIC_ENTRIES:
                yield from _readings(data[entry])


def _readings(raw: bytes) -> Iterator[Any]:
    yield raw.decode(errors="replace")
    with contextlib.suppress(ValueError, RecursionError):
        yield json.loads(raw)
