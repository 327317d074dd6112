"""The manual names all that exists, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from agent.cli.main import command_line
from agent.model import names

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
REFERENCE = (ROOT / "docs/reference.md").read_text()


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if page.name not in readme] == []


def test_the_reference_names_every_command():
    assert [name for name in command_line().commands if f"| `{name}" not in REFERENCE] == []


def test_the_reference_names_every_annotation():
    ours = [v for v in vars(names).values() if isinstance(v, str) and v.startswith(names.PREFIX)]
    short = filter(None, (each.removeprefix(names.PREFIX) for each in ours))
    assert [name for name in short if f"`{name}`" not in REFERENCE] == []


def test_the_architecture_page_names_only_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "ARCHITECTURE.md").read_text())
    files = [path.as_posix() for top in ("agent", "tests") for path in (ROOT / top).rglob("*.py")]
    assert len(named) > 10
    assert [name for name in named if not any(f.endswith(f"/{name}") for f in files)] == []
