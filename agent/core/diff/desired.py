"""From a declaration, and the object if there is one, to the object that the source wants."""

from dataclasses import replace

from agent.core.catalog.offerings import find_class, resolve, selector_of
from agent.core.cluster import ownership
from agent.core.cluster.journals import read_journal
from agent.core.cluster.store import View
from agent.core.lifecycle.parameters import merged
from agent.core.text.digests import same_json
from agent.model import kinds, names
from agent.model.declarations import Declaration
from agent.model.health import BlockedError
from agent.model.journal import Author
from agent.model.objects import (
    Json,
    Key,
    annotations_of,
    key_of,
    labels_of,
    spec_of,
    status_of,
    with_annotations,
    with_metadata,
)


def desired(
    declaration: Declaration,
    live: Json | None,
    source: Key,
    view: View,
    author: Author | None,
    revision: str = "",
) -> Json:
    """Keeps what others have rightly added. Without an author, it keeps the one on record.

    The place in `revision` is noted only along with an author, so a moved file causes no write.
    """
    body, before = declaration.body, ownership.applied_of(live) if live else ownership.LastApplied()
    base = live or with_metadata(body, finalizers=[names.FINALIZER])
    labels = _without(labels_of(base), before.labels) | labels_of(body)
    outdated = (*before.annotations, names.HANDOVER, names.DEPROVISION)
    annotations = _without(annotations_of(base), outdated)
    obj = with_metadata(
        {**base, "spec": _spec(body, live, before, view)},
        labels=labels | {names.SOURCE_LABEL: ownership.source_label(source)},
        annotations=annotations | annotations_of(body),
    )
    declared = tuple(sorted(annotations_of(body)))
    applied = replace(
        before,
        digest=ownership.managed_digest(obj, declared),
        labels=tuple(sorted(labels_of(body))),
        annotations=declared,
        counter=max(spec_of(body).get(name) or 0 for name in ownership.COUNTERS),
        policy=annotations_of(body).get(names.DELETION_POLICY, ""),
    )
    if author:
        applied = replace(
            applied,
            email=author.email,
            commit=author.commit,
            file=declaration.file,
            line=declaration.line,
            revision="" if revision == author.commit else revision,
        )
    owner = ownership.owner_annotation(source, declaration.key)
    return with_annotations(obj, {names.OWNER: owner, names.APPLIED: str(applied)})


def differs(live: Json, wanted: Json) -> bool:
    return live["metadata"] != wanted["metadata"] or not same_json(spec_of(live), spec_of(wanted))


def _without(entries: dict[str, str], unwanted: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in entries.items() if name not in unwanted}


def _spec(body: Json, live: Json | None, before: ownership.LastApplied, view: View) -> Json:
    if live is None:
        return _defaults(body) | spec_of(body)
    managed = ownership.managed_spec(body)
    if body["kind"] == kinds.INSTANCE.name:
        managed = _with_merged_defaults(_in_the_live_objects_words(managed, body, live, view), live)
    if same_json(managed, ownership.managed_spec(live)):
        spec = dict(spec_of(live))  # As it is, so that the generation stays.
    else:
        kept = {k: v for k, v in spec_of(live).items() if k in ownership.UNMANAGED_FIELDS}
        spec = _defaults(body) | kept | managed
    if not spec.get("externalID") and (pinned := spec_of(body).get("externalID")):
        spec["externalID"] = pinned
    for name in ownership.COUNTERS:
        stated, current = spec_of(body).get(name) or 0, spec.get(name) or 0
        # A rise in Git counts even if svcat has raised the live counter further.
        if stated > current or (before.digest and stated > before.counter):
            spec[name] = max(stated, current + 1)
    return spec


def _defaults(body: Json) -> Json:
    if body["kind"] == kinds.BINDING.name:
        return {"secretName": key_of(body).name}
    return {} if body["kind"] == kinds.INSTANCE.name else {"relistBehavior": "Duration"}


def _with_merged_defaults(managed: Json, live: Json) -> Json:
    """Service Catalog wrote default parameters into the spec. Git need not repeat them."""
    defaults = status_of(live).get("defaultProvisionParameters") or {}
    whole = merged(defaults, managed.get("parameters", {}))
    same = defaults and same_json(whole, spec_of(live).get("parameters"))
    return managed | {"parameters": whole} if same else managed


def _in_the_live_objects_words(managed: Json, body: Json, live: Json, view: View) -> Json:
    """The words for the class cannot change, but Git may use others for the very same class."""
    stated, current = selector_of(body), selector_of(live)
    plan = stated.plan
    if (stated.class_field, stated.class_) != (current.class_field, current.class_):
        try:
            held = read_journal(live).accepted
            class_ = resolve(live, held, view).class_ if held else find_class(current, view)
            if key_of(find_class(stated, view)) != key_of(class_):
                return managed
            plan = current.name_of(resolve(body, held, view).plan)
        except BlockedError:
            return managed
    elif not plan and not (ownership.applied_of(live).digest and ownership.is_drifted(live)):
        plan = current.plan  # Filled in as the only plan, or declared once and then left out.
    rest = {k: v for k, v in managed.items() if k not in (stated.class_field, stated.plan_field)}
    rest[current.class_field] = current.class_
    return rest | ({current.plan_field: plan} if plan else {})
