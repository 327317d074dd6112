"""The answer of `brokersync cost`, as a table, as JSON and as CSV."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

from agent.core.catalog.prices import Amounts
from agent.core.cluster.ownership import owner_of
from agent.core.ledger.records import origin_of
from agent.core.policy.bills import Bill
from agent.core.policy.spending import Charge, Standing, sum_of
from agent.core.text.wording import some
from agent.model import kinds
from agent.model.objects import Json, key_of
from agent.model.sight import Sight
from agent.report.origin import origin_json, origin_line, unseen_lines
from agent.report.plain import plain
from agent.report.tables import aligned

_UNKNOWN: Final = "unknown"
_COLUMNS: Final = ("currency", *Standing, "total", "budget", "overBudget")


@dataclass(frozen=True, slots=True)
class Statement:
    by: str
    bills: list[Bill]
    sight: Sight
    namespace: str | None

    @property
    def whole(self) -> Bill:
        return Bill("", [charge for bill in self.bills for charge in bill.charges])

    @property
    def sources(self) -> list[str]:
        return sorted(set(map(_source, self.whole.charges)) - {""})

    @property
    def has_budgets(self) -> bool:
        return self.by == "namespace"

    @property
    def misses_budgets(self) -> bool:
        """A policy selects a namespace by its labels."""
        hidden = self.sight.hidden_kinds
        return self.has_budgets and (kinds.POLICY in hidden or kinds.NAMESPACE in hidden)

    def sees(self, standing: Standing) -> bool:
        return standing is not Standing.RETAINED or kinds.RETAINED not in self.sight.hidden_kinds

    def is_exact(self, bill: Bill) -> bool:
        return self.sees(Standing.RETAINED) and not (bill.unpriced or bill.metered)

    def is_over_budget(self, bill: Bill) -> bool | None:
        """None if there is no budget, or if what is not known may exceed it."""
        is_covered = bill.budget and sum_of(bill.charges).keys() <= bill.budget.keys()
        return bill.is_over_budget or (False if is_covered and self.is_exact(bill) else None)


def _source(charge: Charge) -> str:
    owner = owner_of(charge.obj)
    return owner.path if owner else str(origin_of(charge.obj).get("source", ""))


def _path(charge: Charge) -> str:
    return f"{charge.namespace}/{origin_of(charge.obj).get('name') or key_of(charge.obj).name}"


def statement_json(statement: Statement) -> Json:
    def figures(bill: Bill) -> Json:
        parts = {each.value: bill.of(each) if statement.sees(each) else None for each in Standing}
        parts["total"] = bill.charges
        return {
            "instances": {name: None if p is None else len(p) for name, p in parts.items()},
            "monthly": {
                name: None if p is None else _numbers(sum_of(p)) for name, p in parts.items()
            },
            "exact": statement.is_exact(bill),
            "unpriced": [*map(_path, bill.unpriced)],
            "metered": [*map(_path, bill.metered)],
        }

    def limits(bill: Bill) -> Json:
        return {
            "budget": _numbers(bill.budget),
            "overBudget": statement.is_over_budget(bill),
            "instanceLimit": bill.most_instances,
            "policies": list(bill.policies),
        }

    return origin_json(statement.sight) | {
        "sources": statement.sources,
        "by": statement.by,
        "groups": [{"name": each.name} | figures(each) | limits(each) for each in statement.bills],
        "total": figures(statement.whole),
    }


def _numbers(amounts: Amounts) -> dict[str, float]:
    return {currency: float(amount) for currency, amount in amounts.items()}


def bill_rows(statement: Statement, bill: Bill) -> Iterator[dict[str, str]]:
    """One for each currency. An amount of 0 is known to be that."""

    def amount(charges: list[Charge], currency: str) -> str:
        known = sum_of(charges).get(currency, Decimal())
        is_unknown = not known and any(each.monthly is None for each in charges)
        return _UNKNOWN if is_unknown else figure(known)

    spent, no_budget = sum_of(bill.charges), _UNKNOWN if statement.misses_budgets else ""
    for currency in sorted({*spent, *bill.budget}) or [""]:
        most = bill.budget.get(currency)
        is_over = most is not None and spent.get(currency, 0) > most
        otherwise = "no" if statement.is_exact(bill) else _UNKNOWN
        yield {
            "currency": currency,
            **{
                each: amount(bill.of(each), currency) if statement.sees(each) else _UNKNOWN
                for each in Standing
            },
            "total": amount(bill.charges, currency),
            "budget": no_budget if most is None else figure(most),
            "overBudget": no_budget if most is None else "yes" if is_over else otherwise,
        }


def figure(amount: Decimal) -> str:
    """A price of less than a cent is not shown as none."""
    return f"{amount:.2f}" if round(amount, 2) or not amount else f"{amount.normalize():f}"


def statement_csv(statement: Statement) -> str:
    file = io.StringIO()
    counts = ("instances", "instanceLimit", "unpriced", "exact", "cluster", "sources")
    writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(map(_inert, (statement.by, *_COLUMNS, *counts)))
    for bill in statement.bills:
        limit = "" if bill.most_instances is None else bill.most_instances
        exact = "yes" if statement.is_exact(bill) else "no"
        sources = " ".join(sorted(set(map(_source, bill.charges)) - {""}))
        rest = (
            len(bill.charges),
            limit,
            len(bill.unpriced),
            exact,
            statement.sight.cluster,
            sources,
        )
        for row in bill_rows(statement, bill):
            writer.writerow(_inert(str(cell)) for cell in (bill.name, *row.values(), *rest))
    return file.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet computes what begins with a sign, and may split a cell at `;` or `,`."""
    text = plain(cell).replace(";", " ").replace(",", " ")
    return text if not text or text[0].isalnum() else f"'{text}"


def statement_text(statement: Statement) -> str:
    bills, whole = statement.bills, statement.whole
    titles = (statement.by, "instances", *_COLUMNS[:-1], "")
    rows = [row for each in bills for row in _lines(statement, each, each.name or "(none)")]
    rows += _lines(statement, whole, "(all)") if bills[1:] else ()
    sources = some([f"GitSource {each}" for each in statement.sources])
    origin = ", ".join(filter(None, (origin_line(statement.sight, statement.namespace), sources)))
    shown = None if statement.has_budgets else -2
    cells = [row[:shown] for row in ([*map(str.upper, titles)], *rows)]
    table = aligned(cells) if rows else ["No broker holds an instance."]
    notes = []
    if whole.unpriced:
        notes.append(f"No price is known for {some([*map(_path, whole.unpriced)])}.")
    if whole.metered:
        notes.append(f"A price by use is left out for {some([*map(_path, whole.metered)])}.")
    notes += unseen_lines(statement.sight)
    lines = (f"Monthly cost. {origin}", "", *table, *([""] if notes else []), *notes)
    return "\n".join(map(plain, lines))


def _lines(statement: Statement, bill: Bill, name: str) -> Iterator[list[str]]:
    count = f"{len(bill.charges)}"
    count += "" if bill.most_instances is None else f" of {bill.most_instances}"
    for row in bill_rows(statement, bill):
        remark = "over budget" if row.pop("overBudget") == "yes" else ""
        if row["total"] != _UNKNOWN and not statement.is_exact(bill):
            row["total"] = f"at least {row['total']}"
        yield [plain(name), count, *(plain(cell) or "-" for cell in row.values()), remark]
        count = ""  # It is of the group, whatever the currency.
