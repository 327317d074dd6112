"""Whatever reason a condition shows, the manual says what to do about it."""

import ast
import re
from pathlib import Path

from agent.core.lifecycle.operations import _REASONS
from agent.core.lifecycle.retries import failure_reason
from agent.model.journal import Verb

ROOT = Path(__file__).parents[2]
SOURCES = (
    "core/lifecycle/**/*.py",
    "core/catalog/*.py",
    "core/protocol/endpoints.py",
    "core/ledger/*.py",
    "core/policy/verdicts.py",
    "core/cluster/conditions.py",
    "core/cluster/journals.py",
    "core/source/status.py",
    "loops/performer.py",
    "loops/observers/events.py",
)
# A condition type, field names, a status value, the protocol's errors, and parts of reasons.
OTHER_WORDS = {
    *("OrphanMitigation", "ExternalID", "ExternalName", "NotRequired"),
    *("AsyncRequired", "MaintenanceInfoConflict", "CallFailed", "ErrorCalling", "UpdateInstance"),
}


def words(nodes, pattern):
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {text for text in texts if isinstance(text, str) and re.fullmatch(pattern, text)}


def reasons_in(file):
    """Texts in camel case, and single words that are handed to a Health or a BlockedError."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    calls = (node for node in nodes if isinstance(node, ast.Call))
    made = (call for call in calls if getattr(call.func, "id", "") in ("Health", "BlockedError"))
    handed = (each for call in made for each in call.args[:-1])
    classes = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
    found = words(nodes, r"(?=.*[a-z])([A-Z][a-z]*){2,}") | words(handed, r"[A-Z][a-z]+")
    return found - classes - OTHER_WORDS


def test_every_reason_has_a_row_in_the_manual():
    files = [file for pattern in SOURCES for file in (ROOT / "agent").glob(pattern)]
    reasons = {reason for file in files for reason in reasons_in(file)}
    reasons |= {reason for pair in _REASONS.values() for reason in pair}
    reasons |= {failure_reason(verb, answered=each) for verb in Verb for each in (True, False)}
    assert {"IDConflict", "Drifted", "BindCallFailed", "InternalError", "Synced"} < reasons

    tables = (ROOT / "docs/lifecycle.md").read_text().partition("\n## Conditions\n")[2]
    first_cells = " ".join(re.findall(r"^\|([^|]*)", tables, re.MULTILINE))
    assert reasons - set(re.findall(r"`(\w+)`", first_cells)) == set()
