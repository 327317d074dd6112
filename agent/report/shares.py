"""One namespace's share of an overview. A source may serve other teams too."""

from typing import Final

from agent.core.source.status import HELD
from agent.core.text.confining import confined
from agent.core.text.wording import counted
from agent.model.objects import Json

_NAMES_NOTHING: Final = ("Synced", "Syncing", "Suspended", "Pending")
_THE_REST: Final = "The administrator's `status`, without -n, has the rest"


def share_of(
    overview: dict[str, list[Json]], namespace: str, agent_namespace: str
) -> dict[str, list[Json]]:
    """All but the sources are that namespace's already, or cluster-wide."""
    rest = {
        section: [_confined(each, namespace) for each in entries]
        for section, entries in overview.items()
        if section != "sources"
    }
    here = (each for entries in rest.values() for each in entries)
    managing = {each.get("source") for each in here if each["kind"] != "ClusterServiceBroker"}
    sources = (_source(each, namespace) for each in overview["sources"])

    def matters(source: Json) -> bool:
        """Any team can put an error into its own source that names this namespace."""
        home = source["namespace"]
        is_trying = home == agent_namespace and (source["problems"] or source["holds"])
        return bool(home == namespace or f"{home}/{source['name']}" in managing or is_trying)

    return {"sources": [*filter(matters, sources)], **rest}


def _confined(entry: Json, namespace: str) -> Json:
    texts = (name for name in ("message", "suggestion", "reason") if name in entry)
    return entry | {name: confined(entry[name], namespace) for name in texts}


def _source(source: Json, namespace: str) -> Json:
    is_own = source["namespace"] == namespace
    # A problem of no object, such as a broken file, may be any team's.
    problems = [
        _confined(each, namespace)
        for each in source["problems"]
        if each.get("namespace") == namespace or (is_own and not each.get("namespace"))
    ]
    holds = [part for each in source["holds"] if (part := _hold(each, namespace, is_own))]
    share = _confined(source, namespace) | {"problems": problems, "holds": holds}
    if source["ledger"] and not is_own:
        share["ledger"] = source["ledger"] | {"message": ""}
    is_whole = is_own and (len(problems), holds) == (len(source["problems"]), source["holds"])
    if source["reason"] == "Syncing" and not is_own:  # It may count what others have in the bin.
        return share | {"message": f"Syncing {source['revision'][:7]}".strip()}
    if is_whole or source["reason"] in _NAMES_NOTHING:
        return share
    errors = sum(each["severity"] == "error" for each in problems)
    here = f"{counted(errors, 'error')} and {counted(len(holds), 'hold')} shown here"
    whole = "The administrator's to approve" if source["reason"] == HELD else _THE_REST
    return share | {"message": f"{source['reason']}, with {here}. {whole}"}


def _hold(hold: Json, namespace: str, is_own: bool) -> Json | None:
    """Its ID approves all of it, so a part is shown without the command."""
    lists = ("leaving", "arriving", "consumers")
    own = {n: hold[n] and [key for key in hold[n] if key["namespace"] == namespace] for n in lists}
    if not (own["leaving"] or own["arriving"]):
        return None
    if hold | own == hold:
        whose = "" if is_own else " Only the administrator can approve it, so ask them."
        return _confined(hold | {"message": hold["message"] + whose}, namespace)
    message = (
        f"Hold {hold['id']} covers other namespaces too. "
        "If it is meant, ask the administrator to approve it; if not, declare these in Git again."
    )
    return hold | own | {"message": message}
