"""The state of a cluster, for `brokersync status`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Final

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from agent.core.catalog.offerings import selector_of
from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.ownership import owner_of, source_label
from agent.core.cluster.relations import instance_key, secret_key
from agent.core.cluster.store import View
from agent.core.consumers.usage import consumers_of
from agent.core.ledger.positions import fault_of, position_of
from agent.core.ledger.records import origin_of
from agent.core.prune.holds import hold_on
from agent.core.source.status import waiting_since
from agent.core.text.addresses import without_credentials
from agent.core.text.wording import some
from agent.model import kinds
from agent.model.health import Progress
from agent.model.marks import Deprovision, bin_mark
from agent.model.objects import Json, Key, condition_of, key_of, spec_of, status_of
from agent.model.times import format_duration, format_time, parse_time
from agent.model.verdicts import VERIFIED
from agent.report.diff.json_report import consumers_json, hold_json
from agent.report.holds import open_holds
from agent.report.plain import plain
from agent.report.shares import share_of

_STATES: Final = {
    Progress.DONE: ("ready", "green"),
    Progress.WORKING: ("working", "yellow"),
    Progress.STALLED: ("stalled", "red"),
    Progress.FAILED: ("failed", "red"),
}
_MOST_HELD: Final = 20
_COLUMNS: Final = {
    "sources": ("repository", "revision", "ledger", "state", "message"),
    "brokers": ("url", "state", "message"),
    "instances": ("class", "plan", "state", "message"),
    "bindings": ("instance", "secret", "state", "consumers", "message"),
    "retained": ("instance", "broker", "plan", "externalID", "reason"),
    "recycleBin": ("timeLeft", "deleteAfter", "commit", "author"),
}
SECTIONS: Final = tuple(_COLUMNS)
_TITLES: Final = {
    "consumers": "used by",
    "externalID": "id",
    "recycleBin": "recycle bin",
    "timeLeft": "time left",
    "deleteAfter": "until",
}


def overview_json(
    view: View, namespace: str | None = None, agent_namespace: str = ""
) -> dict[str, list[Json]]:
    def each(*wanted: kinds.Kind) -> list[Json]:
        objects = [obj for kind in wanted for obj in view.find(indexes.of_kind(kind))]
        return sorted((obj for obj in objects if _concerns(obj, namespace)), key=key_of)

    overview = {
        "sources": [_source(obj, view) for obj in each(kinds.SOURCE)],
        "brokers": [
            _entry(obj, url=without_credentials(spec_of(obj).get("url", "")))
            for obj in each(*kinds.BROKERS)
        ],
        "instances": [instance_entry(obj) for obj in each(kinds.INSTANCE)],
        "bindings": [_binding(obj, view) for obj in each(kinds.BINDING)],
        "retained": [_retained(obj) for obj in each(kinds.RETAINED)],
        "recycleBin": [
            _in_the_bin(obj, mark, view) for obj in each(kinds.INSTANCE) if (mark := bin_mark(obj))
        ],
    }
    return share_of(overview, namespace, agent_namespace) if namespace else overview


def _concerns(obj: Json, namespace: str | None) -> bool:
    kind, home, name = key_of(obj)
    if kind == kinds.RETAINED.name:  # Without an origin, only its name tells.
        home = origin_of(obj).get("namespace") or name.partition(".")[0]
    return not namespace or kind == kinds.SOURCE.name or home in ("", namespace)


def _entry(obj: Json, **fields: object) -> Json:
    health, owner = health_of(obj), owner_of(obj)
    return {
        **key_of(obj)._asdict(),
        **fields,
        "source": owner.path if owner else "",
        "state": _STATES[health.progress][0],
        "reason": health.reason,
        "message": health.message,
        "nextAttemptTime": status_of(obj).get("nextAttemptTime", ""),
    }


def _source(obj: Json, view: View) -> Json:
    spec, status = spec_of(obj), status_of(obj)
    managed = view.find(indexes.labelled_for(source_label(key_of(obj))))
    entry = _entry(
        obj,
        repository=without_credentials(spec.get("repository", "")),
        ref=spec.get("ref", ""),
        path=spec.get("path", ""),
        revision=status.get("revision", ""),
        problems=[_dated(obj, each, key_in(each)) for each in status.get("problems", ())],
        since=condition_of(obj, "Ready").get("lastTransitionTime", ""),
        ledger=_ledger(obj),
        holds=[_dated(obj, hold_json(hold), hold.id) for hold in open_holds(obj, managed, view)],
    )
    del entry["source"]
    return entry


def key_in(entry: Json) -> Key:
    return Key(entry.get("kind", ""), entry.get("namespace", ""), entry.get("name", ""))


def _dated(source: Json, entry: Json, what: str | Key) -> Json:
    return entry | {"since": waiting_since(source, what)}


def _ledger(source: Json) -> Json | None:
    spec = spec_of(source)
    if not (ledger := spec.get("ledger")):
        return None
    fault, position = fault_of(source), position_of(source)
    is_written = position.commit and position.branch == ledger["branch"]
    return {
        "branch": ledger["branch"],
        "repository": without_credentials(ledger.get("repository") or spec.get("repository", "")),
        "state": fault.reason.value if fault else "ready" if is_written else "pending",
        "message": fault.message if fault else "",
    }


def _verified(obj: Json) -> Json | None:
    condition = condition_of(obj, VERIFIED)
    return (
        {name: condition[name] for name in ("status", "reason", "message")} if condition else None
    )


def instance_entry(obj: Json) -> Json:
    selector, status = selector_of(obj), status_of(obj)
    plan = (status.get("externalProperties") or {}).get(f"{selector.scope.plan_prefix}ExternalName")
    entry = _entry(obj, plan=plan or selector.plan, externalID=spec_of(obj).get("externalID", ""))
    entry |= {"class": selector.class_, "verified": _verified(obj)}
    if (mark := bin_mark(obj)) and entry["state"] == "ready":
        when = "after a grace period" if mark.is_put_off else f"at {format_time(mark.delete_after)}"
        entry["message"] = f"Removed from Git, and deprovisioned {when} unless that is reverted"
    return entry


def _binding(obj: Json, view: View) -> Json:
    consumers = consumers_json(consumers_of([obj], view))
    return _entry(
        obj,
        instance=instance_key(obj).name,
        secret=secret_key(obj).name,
        consumers=consumers,
        verified=_verified(obj),
    )


def _retained(obj: Json) -> Json:
    spec = spec_of(obj)
    origin = spec.get("origin")
    return {
        **key_of(obj)._asdict(),
        "instance": f"{origin['namespace']}/{origin['name']}" if origin else "",
        **{name: spec.get(name, "") for name in ("broker", "plan", "externalID")},
        "source": origin_of(obj).get("source", ""),
        "since": obj["metadata"]["creationTimestamp"],
        "deleteAfter": spec.get("deleteAfter", ""),
        "bindings": spec.get("bindings", []),
        "reason": health_of(obj).message if status_of(obj) else spec.get("reason", ""),
    }


def _in_the_bin(obj: Json, mark: Deprovision, view: View) -> Json:
    owner, hold = owner_of(obj), hold_on(obj, view)
    return {
        **key_of(obj)._asdict(),
        "source": owner.path if owner else "",
        "deleteAfter": format_time(mark.delete_after),
        "putOff": mark.is_put_off,
        "commit": mark.author.commit if mark.author else "",
        "author": mark.author.email if mark.author else "",
        "hold": hold.id if hold else "",
    }


def time_left(entry: Json, now: datetime) -> str:
    left = parse_time(entry["deleteAfter"]) - now
    if entry["hold"]:
        return "held"
    if entry["putOff"]:
        return "waiting"
    if left <= timedelta():
        return "due"
    unit = timedelta(minutes=1) if left >= timedelta(minutes=1) else timedelta(seconds=1)
    return format_duration(left - left % unit)


def overview_tables(overview: dict[str, list[Json]], now: datetime) -> RenderableType:
    parts: list[RenderableType] = []
    timed = [each | {"timeLeft": time_left(each, now)} for each in overview["recycleBin"]]
    for section, entries in (overview | {"recycleBin": timed}).items():
        if entries:
            gap = [""] if parts else []
            parts += [*gap, _table(section, entries), *_remarks(section, entries)]
    return Group(*parts)


def _table(section: str, entries: list[Json]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in (section, *_COLUMNS[section]):
        table.add_column(_TITLES.get(title, title).upper(), overflow="fold")
    for entry in entries:
        name = "/".join(filter(None, (entry["namespace"], entry["name"])))
        table.add_row(Text(plain(name)), *(_cell(entry, column) for column in _COLUMNS[section]))
    return table


def _cell(entry: Json, column: str) -> Text:
    words = {"consumers": _used_by, "ledger": _ledger_state}.get(column)
    text = plain(words(entry) if words else str(entry[column]))
    style = dict(_STATES.values()).get(text, "") if column == "state" else ""
    return Text(text[:7] if column in ("revision", "commit") else text, style=style)


def _ledger_state(source: Json) -> str:
    ledger = source["ledger"]
    return f"{ledger['branch']} ({ledger['state']})" if ledger else "none"


def _used_by(entry: Json) -> str:
    if entry["consumers"] is None:
        return "unknown"
    return some([str(Key(**each)) for each in entry["consumers"]], 3) or "none"


def _remarks(section: str, entries: list[Json]) -> Iterator[Text]:
    if section == "retained":
        yield Text(
            "The broker still holds these. Declare one again to reattach it, "
            "or run: brokersync deprovision NAME",
            style="dim",
        )
    if section == "recycleBin":
        yield Text(
            "These still have their data. Restore one with: git revert COMMIT, "
            "or destroy it now with: brokersync deprovision NAME",
            style="dim",
        )
    for entry in entries:
        if (found := entry.get("verified")) and found["status"] == "False":
            said = f"{entry['namespace']}/{entry['name']} is not verified ({found['reason']})"
            yield Text(plain(f"  {said}: {found['message']}"), style="red")
    for source in entries if section == "sources" else ():
        # A ledger's fault is a problem too, and the source's message as well.
        for each in (
            p for p in source["problems"] if not source["message"].startswith(p["message"])
        ):
            place = f"{each['file']}:{each['line']}: " if each["file"] else ""
            said = "; ".join(filter(None, (each["message"], each["suggestion"])))
            style = "red" if each["severity"] == "error" else "yellow"
            yield Text(plain(f"  {place}{each['severity']}: {said}"), style=style)
        for hold in source["holds"]:
            yield Text(plain(f"  Held ({hold['reason']}): {hold['message']}"), style="yellow")
            for key in hold["leaving"][:_MOST_HELD]:
                name = "/".join(filter(None, (key["namespace"], key["name"])))
                yield Text(plain(f"    would delete {key['kind']} {name}"))
            if more := hold["leaving"][_MOST_HELD:]:
                yield Text(f"    … and {len(more)} more, which `-o json` lists")
            if hold["consumers"] != []:
                yield Text(plain(f"    used by: {_used_by(hold)}"))
