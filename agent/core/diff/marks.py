"""The writes that set and clear a prune mark."""

from agent.model.changes import Action, Change
from agent.model.marks import PruneMark, with_mark
from agent.model.objects import Json, key_of, status_of
from agent.model.steps import WriteStatus


def unmark(obj: Json) -> Change | None:
    """Clears the prune mark, if there is one."""
    if "pruneMark" not in status_of(obj):
        return None
    writes, notes = (WriteStatus(with_mark(obj, None)),), ("Its pending deletion is cancelled.",)
    return Change(key_of(obj), Action.UPDATE, before=obj, after=obj, writes=writes, notes=notes)


def mark_writes(obj: Json, mark: PruneMark) -> tuple[WriteStatus, ...]:
    marked = with_mark(obj, mark)
    return () if marked == obj else (WriteStatus(marked),)
