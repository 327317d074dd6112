"""The buttons, approvals and live updates, in a real browser."""

import signal

from playwright.sync_api import expect

from agent.core.prune.holds import stored_form
from agent.model import names
from agent.model.changes import Hold, HoldReason
from agent.model.objects import Key
from tests.support.agent import QUICK
from tests.support.console import axe_faults
from tests.support.manifests import binding, instance
from tests.support.supporting import config_map
from tests.support.waiting import eventually


def switched_off(repo, name):
    lines = (repo.path / f"{name}.yaml").read_text().splitlines(keepends=True)
    return repo.commit({f"{name}.yaml": "".join(f"# {line}" for line in lines)})


def test_an_approval_takes_the_names_and_covers_only_what_the_page_showed(world, console):
    repo, broker = world.repo, world.broker
    orders, users = (f"{world.namespace}/{name}" for name in ("orders", "users"))
    world.agent.start(*QUICK)
    world.wait_until_synced(repo.commit(*map(instance, ("orders", "users", "kept"))))
    switched_off(repo, "orders")
    page = console.open()
    page.get_by_role("link", name="Review").click()
    approve = page.get_by_role("button", name="Approve")

    def is_approved():
        return names.APPROVE in world.source()["metadata"].get("annotations", {})

    page.get_by_label(orders).fill("orders")
    approve.click()
    expect(page.locator("#objection")).to_contain_text(f"You have not typed {orders}")
    assert not is_approved()

    page.get_by_label(orders).fill(orders)
    switched_off(repo, "users")
    page.get_by_label(users).fill(users)  # It appears by itself, and what was typed stays.
    expect(page.get_by_label(orders)).to_have_value(orders)
    approve.click()
    expect(page.locator("#objection")).to_contain_text("the hold has changed")
    expect(page.locator("#objection")).to_contain_text(f"{users} is deprovisioned")
    assert axe_faults(page) == {}
    assert not is_approved()
    assert "deprovision" not in broker.operations()

    for each in (orders, users):
        page.get_by_label(each).fill(each)
    approve.click()
    expect(page.locator("h1")).to_have_text("Approved")
    eventually(lambda: len(broker.instances) == 1)
    assert [*broker.instances] == [world.instance("kept")["spec"]["externalID"]]


def test_sync_now_retry_and_rotate_reach_the_broker(world, console):
    page, broker = console.open(), world.broker
    expect(page.locator("#sources")).to_contain_text("No source yet")
    world.agent.start(*QUICK, "--interval=1h")
    world.wait_until_synced(world.repo.head)
    broker.answer("provision", 400, {"description": "Not today."})
    world.repo.commit(instance("orders"), binding("orders"))

    page.get_by_role("button", name="Sync now").click()
    expect(page.locator("#needs")).to_contain_text("Not today.")
    page.get_by_role("button", name="Retry ServiceInstance").click()
    expect(page.locator("h1")).to_have_text("Nothing needs a person")

    console.go(page, f"/instances/{world.namespace}/orders")
    before = eventually(lambda: world.cluster.secret("orders"))
    page.get_by_role("button", name="Rotate").dblclick()
    expect(page.locator("#outcome")).to_contain_text("replace the credentials")
    eventually(lambda: "unbind" in broker.operations())
    assert world.cluster.secret("orders") != before
    assert broker.operations() == ["provision", "provision", "bind", "bind", "unbind"]


def test_an_update_keeps_what_the_user_does_and_a_lost_connection_is_told(world, console):
    cluster = world.cluster
    commit = world.repo.commit({"db/my orders.yaml": [binding("orders"), instance("orders")]})
    world.agent.sync()
    forge = {"spec": {"repository": "git@gitlab.com:acme/services.git"}}  # Nothing fetches it.
    cluster.patch("GitSource", "default", forge, world.agent.namespace)
    page = console.open(f"/instances/{world.namespace}/orders")
    line = f"https://gitlab.com/acme/services/-/blob/{commit}/db/my%20orders.yaml#L10"
    expect(page.get_by_role("link", name="my orders.yaml")).to_have_attribute("href", line)

    console.go(page, "/instances")
    search, rows = page.get_by_label("Search"), page.locator("tbody th")
    search.press_sequentially("ordrs")
    for key in ("ArrowLeft", "ArrowLeft", "e"):
        page.keyboard.press(key)
    cluster.create(instance("more-orders"))
    expect(rows).to_have_count(2)
    expect(search).to_be_focused()
    assert search.evaluate("field => [field.value, field.selectionStart]") == ["orders", 4]

    page.locator("td", has_text="small").last.select_text()
    cluster.create(instance("also-orders"))
    expect(rows).to_have_count(3)
    assert page.evaluate("String(getSelection())") == "small"

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")
    cluster.delete("ServiceInstance", "also-orders")
    page.context.set_offline(False)
    expect(rows).to_have_count(2)
    expect(page.locator("#connection")).to_be_empty()

    console.command.signal(signal.SIGINT)
    expect(page.get_by_role("alert")).to_contain_text("Check that the console still runs")
    expect(search).to_have_value("orders")
    assert console.command.wait() == 0


def test_a_hold_on_a_supporting_resource_alone_needs_a_person_and_its_name(world, console):
    repo, path = world.repo, f"{world.namespace}/settings"
    world.agent.start(*QUICK, "--also-kind=ConfigMap")
    declared = {"settings.yaml": config_map("settings", world.namespace)}
    world.wait_until_synced(repo.commit(instance("kept"), declared))
    switched_off(repo, "settings")
    eventually(lambda: world.source()["status"]["holds"])
    page = console.open()
    expect(page.locator("h1")).to_have_text("1 thing needs a person")
    page.get_by_role("link", name="Review").click()
    expect(page.locator("#approve")).to_contain_text("are then removed too")
    page.get_by_label(path).fill(path)
    page.get_by_role("button", name="Approve").click()
    eventually(lambda: world.cluster.find("ConfigMap", "settings") is None)


def test_a_hold_that_cannot_be_shown_whole_is_not_approved_on_a_page(world, console):
    world.agent.sync()
    volumes = sorted(Key("PersistentVolumeClaim", world.namespace, f"v{n}") for n in range(203))
    hold = Hold("id", HoldReason.CHANGED_SOURCE, "Many", "", tuple((k, "uid") for k in volumes))
    home = world.agent.namespace
    world.cluster.patch_status("GitSource", "default", {"holds": [stored_form(hold)]}, home)
    page = console.open(f"/holds/{home}/default/changed-source")
    expect(page.locator("#approve")).to_contain_text("cannot be named here")
    expect(page.get_by_role("button")).to_have_count(0)
