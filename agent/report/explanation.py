"""One object, for `brokersync status NAME`: what it waits for, since when, and what to do."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import Final

from agent.core.cluster.store import View
from agent.core.policy.verdicts import OUTSIDE_WINDOW
from agent.model import kinds
from agent.model.marks import Deprovision, bin_mark, deprovision_mark
from agent.model.objects import Json, Key, condition_of
from agent.model.sight import Sight
from agent.model.times import format_duration, format_time, parse_time
from agent.report.overview import key_in
from agent.report.plain import plain

_EDIT: Final = "Correct the declaration as the message says."
_PUSH: Final = "Push a correction. `brokersync diff` checks it first."
_KEEP: Final = "To keep it, declare it in Git again, or revert the commit that removed it."
_WAITING: Final = re.compile("^[Ww]aiting for ")
_ADMINISTRATOR: Final = "Give the message to the administrator."
# By the beginning of a reason. The first match wins.
_ADVICE: Final = {
    ("Pending", "Continuing"): "Wait. If it lasts, ask the administrator whether the agent runs.",
    ("ErrorInstanceNotReady",): "Look at its instance: brokersync status instance/{instance}",
    ("ErrorAsyncOperationInProgress",): "Wait for the operation that the message names.",
    ("DeprovisionBlockedBy", "StillInUse"): "Remove what the message names.",
    ("AwaitingFetch",): "Look at its source, which is suspended, unreadable or holds the removal.",
    ("OutsideWindow", "AwaitingUpgradeWave"): "Wait. If it cannot wait, ask the administrator to "
    "run: brokersync override {target} --reason WHY",
    ("WithinGracePeriod",): _KEEP,
    ("LimitExceeded",): "Make room, or ask the administrator for more. See: brokersync cost",
    ("PolicyViolation",): _EDIT,
    ("InvalidPolicy", "PoliciesUnreadable"): _ADMINISTRATOR,
    ("Drifted",): "Make the edit in Git.",
    ("RolloutStuck",): "Repair the workloads, or run: brokersync rotate --now {path}",
    ("ReferencesNonexistentBroker", "ReferencesDeletedBroker", "Ledger"): _ADMINISTRATOR,
    ("ErrorWithBrokerCredentials", "InvalidBroker", "ConsumersUnknown"): _ADMINISTRATOR,
    ("DefinitionTerminating", "UnreadableStatus", "RefusedByCluster", "Internal"): _ADMINISTRATOR,
    ("References", "ErrorWithParameters", "ErrorNonbindable", "PlanNotUpdatable"): _EDIT,
    ("InvalidAnnotation", "IDInUse", "IDConflict", "NothingToAdopt", "SecretNotOwned"): _EDIT,
}
_BY_STATE: Final = {"ready": "Nothing.", "working": "Wait. The agent goes on by itself."}
_IF_HELD: Final = (
    "Nothing, if `brokersync diff` shows no change for it. "
    "If a removal or an edit that was pushed still shows there, ask the administrator why it waits."
)
# With any other reason, such as a broken file of another team, a source may put off a change.
_DELAYS_NO_OTHER: Final = ("Synced", "Syncing", "Held", "ObjectStalled")
_IF_DELAYED: Final = (
    "Nothing, unless you have pushed a removal or an edit, which may wait for its source. "
    "See: brokersync status"
)
_RETRY: Final = "Fix what the message names. To try again at once, run: brokersync retry {target}"


def explanations(
    overview: dict[str, list[Json]], keys: Collection[Key], view: View, sight: Sight
) -> list[Json]:
    """Of those that exist, are retained, or are declared but kept out of the cluster."""
    sections = ("instances", "bindings", "brokers", "sources")
    live = {key_in(each): each for section in sections for each in overview[section]}
    sources = {key_in(each).path: each for each in overview["sources"]}
    found = []
    for key in keys:
        facts = [*_of_object(live[key], view)] if key in live else []
        facts = [*_from_sources(key, overview), *_retained(key, overview), *facts]
        if facts:
            entry = live.get(key, {})
            source = entry.get("source") or facts[0].get("source", "")
            blank = {"state": "absent", "reason": "", "message": "", "nextAttemptTime": ""}
            shown = {name: entry.get(name, value) for name, value in blank.items()}
            is_hidden = source in (each.path for each in sight.hidden_sources)
            its = sources.get(source, {})
            found.append(
                {**key._asdict(), **shown, "source": source, "sourceIsSeen": not is_hidden}
                | {"revision": its.get("revision", ""), "sourceReason": its.get("reason", "")}
                | {name: facts[0].get(name, "") for name in ("waitsFor", "since", "advice")}
            )
    return found


def _of_object(entry: Json, view: View) -> Iterator[Json]:
    """The most pressing first."""
    key = key_in(entry)
    # A source that the agent has told of has no object here.
    obj = view.get(key) or {"metadata": {"creationTimestamp": entry["since"]}}
    conditions = (condition_of(obj, each) for each in ("Stalled", "Reconciling", "Ready"))
    since = next(filter(None, conditions), {}).get("lastTransitionTime")
    since = since or obj["metadata"]["creationTimestamp"]
    if mark := bin_mark(obj):
        yield _in_the_bin(mark)
    if (found := entry.get("verified")) and found["status"] == "False":
        began = condition_of(obj, "Verified")["lastTransitionTime"]
        yield {"waitsFor": found["message"], "since": began, "advice": _ADMINISTRATOR}
    usual = _EDIT if key.kind == kinds.SOURCE.name else _RETRY
    known = (words for starts, words in _ADVICE.items() if entry["reason"].startswith(starts))
    advice = next(known, _BY_STATE.get(entry["state"], usual)).format(
        path=key.path,
        target=f"{key.kind.lower()}/{key.path}",
        instance=f"{key.namespace}/{entry.get('instance')}",
    )
    waits_for = "" if entry["state"] == "ready" else _WAITING.sub("", entry["message"])
    if deprovision_mark(obj) and entry["reason"] == OUTSIDE_WINDOW:
        waits_for, advice = f"{waits_for}. Then its data is destroyed", f"{_KEEP} If not: {advice}"
    yield {"waitsFor": waits_for, "since": since, "advice": advice}


def _in_the_bin(mark: Deprovision) -> Json:
    began = mark.grace_began or mark.put_off
    end = "which has not begun yet" if mark.is_put_off else f"at {format_time(mark.delete_after)}"
    return {
        "waitsFor": f"the end of its time in the recycle bin, {end}. Then its data is destroyed",
        "since": format_time(began) if began else "",
        "advice": _KEEP,
    }


def _from_sources(key: Key, overview: dict[str, list[Json]]) -> Iterator[Json]:
    for source in overview["sources"]:
        for each, waits_for, advice in _obstacles(key, source):
            since, path = each["since"] or source["since"], key_in(source).path
            yield {"source": path, "since": since, "waitsFor": waits_for, "advice": advice}


def _obstacles(key: Key, source: Json) -> Iterator[tuple[Json, str, str]]:
    """Errors first, since an approval would not get past them."""
    for each in source["problems"]:
        if key_in(each) == key and each["severity"] == "error":
            place = f" of {each['file']}:{each['line']}" if each["file"] else ""
            said = "; ".join(filter(None, (each["message"], each["suggestion"])))
            yield each, f"a correction{place}: {said}", _PUSH
    for hold in source["holds"]:
        if key in map(key_in, (*hold["leaving"], *hold["arriving"])):
            yield hold, f"the approval of a hold ({hold['reason']})", hold["message"]
    for each in source["problems"]:
        if key_in(each) == key and each["message"].startswith(f"{key} is kept until "):
            said = "; ".join(filter(None, (each["message"], each["suggestion"])))
            yield each, f"its removal: {said}", _KEEP


def _retained(key: Key, overview: dict[str, list[Json]]) -> Iterator[Json]:
    is_live = key in map(key_in, overview["instances"])
    for record in overview["retained"] if key.kind == kinds.INSTANCE.name and not is_live else ():
        if record["instance"] != key.path:
            continue
        known = {"source": record["source"], "since": record["since"]}
        if due := record.get("deleteAfter"):
            yield known | {
                "waitsFor": f"its deadline at {due}. Then its data is destroyed",
                "advice": "To keep it, declare it in Git, or have the administrator remove "
                f"spec.deleteAfter from the RetainedInstance {record['name']}.",
            }
        else:
            yield known | {
                "waitsFor": f"a decision, since the broker still holds it: {record['reason']}",
                "advice": "Declare it again to take it back. To destroy it, the administrator "
                f"runs: brokersync deprovision {record['name']}",
            }


def outlook(explained: Json) -> tuple[str, str]:
    """What it waits for, and what to do. Its source may put off a change that it does not show."""
    if explained["waitsFor"]:
        return explained["waitsFor"], explained["advice"]
    if not explained["sourceIsSeen"]:
        return "nothing that you can see", _IF_HELD
    may_be_delayed = explained["revision"] and explained["sourceReason"] not in _DELAYS_NO_OTHER
    return "nothing", _IF_DELAYED if may_be_delayed else explained["advice"]


def explanation_lines(found: list[Json], now: datetime) -> Iterator[str]:
    for each in found:
        reason = f" ({each['reason']})" if each["reason"] else ""
        source = each["source"] and f"GitSource {each['source']}"
        if not each["sourceIsSeen"]:
            source += ", where a hold or an error may concern it unseen"
        elif each["revision"]:
            source += f", at {each['revision'][:7]} ({each['sourceReason']})"
        waits_for, advice = outlook(each)
        lines = {
            "Message": "" if _WAITING.sub("", each["message"]) in waits_for else each["message"],
            "Waits for": waits_for,
            "Since": each["since"] and f"{each['since']} ({_age(each['since'], now)} ago)",
            "Next try": each["nextAttemptTime"],
            "Source": source,
            "What to do": advice,
        }
        yield from ("", plain(f"{key_in(each)} is {each['state']}{reason}"))
        yield from (plain(f"  {name + ':':12}{text}") for name, text in lines.items() if text)


def _age(since: str, now: datetime) -> str:
    seconds = max(int((now - parse_time(since)).total_seconds()), 1)
    return format_duration(timedelta(seconds=seconds if seconds < 60 else seconds - seconds % 60))
