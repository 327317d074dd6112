"""An ID has one holder, and a journal belongs to one object."""

from dataclasses import replace

from agent.core import indexes
from agent.core.lifecycle import outcomes
from agent.core.lifecycle.binding_ids import ids_of
from agent.core.lifecycle.case import Case
from agent.model.journal import Journal, Phase
from agent.model.objects import Json, Key, key_of, status_of, uid_of


def rival_of(case: Case) -> Key | None:
    """The object that has a better claim to this one's ID."""
    term = indexes.claimants_of(case.key.kind, case.external_id)
    others = [other for other in case.view.find(term) if key_of(other) != case.key]
    holder = min([case.obj, *others], key=_claim)
    return None if holder is case.obj else key_of(holder)


def _claim(obj: Json) -> tuple[bool, str, Key]:
    # Use comes before age, since creation times tie within a second.
    status = status_of(obj)
    in_use = "Required" in (status.get("deprovisionStatus"), status.get("unbindStatus"))
    return not in_use, obj["metadata"]["creationTimestamp"], key_of(obj)


def own_journal(case: Case) -> Journal:
    """The journal under this object's UID, and with the ID that this process made for it."""
    journal = case.journal
    if journal.uid != uid_of(case.obj):
        journal = _received(case)
    ids = ids_of(case.obj)
    for id_ in (ids.next, ids.current):
        if (case.key, id_) in case.context.minted:
            return replace(journal, minted=id_)
    return journal


def _received(case: Case) -> Journal:
    """A journal from a backup or a record is old news: it is no warrant for any deletion."""
    journal = replace(case.journal, uid=uid_of(case.obj), minted="", setbacks={})
    if operation := journal.operation:
        journal = replace(journal, operation=replace(operation, generation=0))
        if operation.verb.deletes and operation.phase is Phase.SENT:
            journal = outcomes.interrupted(case.with_journal(journal), operation)
    leftovers = (replace(each, due=None) if each.orphan else each for each in journal.leftovers)
    return replace(journal, leftovers=tuple(leftovers))
