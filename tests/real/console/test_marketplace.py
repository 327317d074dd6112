"""The marketplace and its form, in a real browser."""

import pytest
from playwright.sync_api import expect

from agent.model import kinds
from tests.support.manifests import instance

MARKUP = "</textarea><img src=x>"
PASSWORD = "correct-horse-1e3"
SCHEMA = {
    "required": ["region"],
    "properties": {
        "region": {"enum": ["no", "se"], "description": MARKUP},
        "size": {"type": "integer", "minimum": 2},
        "password": {"type": "string"},
        "zones": {"type": "array", "items": {"type": "string"}},
        "network": {"properties": {"public": {"type": "boolean"}}},
        "tags": {"type": "object"},
    },
}


@pytest.fixture
def market(world):
    """The namespace has 5 of its 20 USD in use."""
    broker = world.broker
    for name, usd in (("small", 5), ("medium", 40), ("slow", 1)):
        costs = [{"amount": {"usd": usd}, "unit": "MONTHLY"}]
        broker.plan(name).update(free=False, metadata={"costs": costs, "bullets": [MARKUP]})
    broker.plan("small")["schemas"] = {"service_instance": {"create": {"parameters": SCHEMA}}}
    broker.service()["metadata"] = {"documentationUrl": "javascript:alert(1)"}
    rule = {"schema": {"properties": {"size": {"maximum": 9}}}, "message": "Keep it small."}
    spec = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace}},
        "plans": ["db/small", "db/medium"],
        "parameters": [rule],
        "limits": {"monthlyCost": {"usd": 20}},
    }
    head = {"apiVersion": kinds.OWN_API, "kind": "ServicePolicy", "metadata": {"name": "rules"}}
    world.repo.commit(head | {"spec": spec}, instance("orders", parameters={"region": "se"}))
    world.agent.sync()
    return world


def check_the_plans(page):
    expect(page.locator(".plan h3")).to_have_text(["slow", "small", "medium"])
    slow, small, medium = page.locator(".plan").all()
    expect(slow).to_contain_text("does not allow the plan db/slow")
    expect(medium).to_contain_text("would make it 45.00 USD")
    for words in ("5.00 USD per month", "Allowed in", "Keep it small.", MARKUP):
        expect(small).to_contain_text(words)
    expect(page.locator("#limits")).to_contain_text("5.00 of 20.00 USD")
    expect(page.locator("main :is(a, img)")).to_have_text(["Declare db small"])


def test_a_plan_is_chosen_and_its_form_gives_a_file_that_syncs_as_it_was_typed(market, console):
    page = console.open("/marketplace", permissions=["clipboard-read", "clipboard-write"])
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.get_by_label("Namespace").select_option(market.namespace)
    page.get_by_role("button", name="Show").click()
    page.wait_for_url("**/marketplace?*")
    check_the_plans(page)

    page.get_by_role("link", name="Declare db small").click()
    expect(page.locator("#to-do")).to_contain_text("region is required")
    page.get_by_label("region").select_option(label='"no"')
    size = page.get_by_label("size")
    size.press_sequentially("1")
    expect(size).to_have_accessible_description(
        "A whole number, from 2 1 must be at least 2; change it to meet minimum."
    )
    page.keyboard.type("2")
    expect(page.locator("#to-do")).to_contain_text("Keep it small: 12 must be at most 9")
    expect(page.locator("#yaml")).to_have_count(0)
    size.fill("3")
    for at, text in enumerate(("no", "1e3", "0123", "größe 大"), 1):
        page.get_by_label(f"zones {at}").fill(text)
    page.get_by_label("public").select_option("false")
    page.get_by_label("tags").fill(f"note: '{MARKUP}'")
    page.get_by_label("password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator("#file")).to_contain_text("This file has password as plain text")
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")

    market.repo.commit({"new.yaml": page.evaluate("navigator.clipboard.readText()")})
    market.agent.cli("validate", market.repo.path, expect=0)
    market.agent.sync()
    assert [*market.broker.instances.values()][-1].parameters == {
        "region": "no",
        "size": 3,
        "zones": ["no", "1e3", "0123", "größe 大"],
        "network": {"public": False},
        "tags": {"note": MARKUP},
        "password": PASSWORD,
    }
    assert market.cluster.secret("my-db")
    assert PASSWORD not in "".join((*addresses, console.command.logs))

    expect(page.locator("#to-do")).to_contain_text("my-db exists")  # With no key pressed.
    console.command.kill()
    page.get_by_label("size").fill("4")
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")
    expect(page.locator("#file")).to_be_hidden()
    expect(page.get_by_label("password")).to_have_value(PASSWORD)
