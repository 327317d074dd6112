"""What the pages show, and to whom, in a real browser."""

import re
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from tests.real.console.scene import DASHBOARD, MARKUP, REMOVER, SCRIPT_URL
from tests.support.console import DESKTOP, PHONE, axe_faults
from tests.support.repository import AUTHOR
from tests.support.waiting import eventually


def test_the_overview_leads_with_what_needs_a_person(scene, console):
    page = console.open()
    expect(page.locator("h1")).to_have_text("4 things need a person")
    held, failed, binned, finding = page.locator(".need").all()
    expect(held).to_contain_text(f"Removal of {scene.search}/suggestions")
    expect(failed).to_contain_text(MARKUP)
    expect(binned).to_contain_text(re.compile(r"carts.*Time left 23h5\dm", re.DOTALL))
    expect(finding).to_contain_text(re.compile("sessions.*other values for size", re.DOTALL))
    commit = f"{scene.world.repo.head[:7]} by {REMOVER}"
    expect(page.locator("#sources")).to_contain_text(commit)
    costs = page.locator("#costs tbody tr")
    expect(costs).to_contain_text(["10.00 USD", "5.00 USD", "15.00 USD"])

    page.get_by_role("link", name="Review").click()
    expect(page.locator("#leaving .item")).to_contain_text(["with its data", "unbound"])
    expect(page.locator("#consumers")).to_contain_text(f"{scene.search}/suggestions-app")
    expect(page.locator("#origin")).to_contain_text(f"{scene.world.repo.head[:7]} {REMOVER}")
    expect(page.locator("#keep")).to_contain_text(f"git revert {scene.world.repo.head[:12]}")


def test_the_list_is_searched_filtered_and_sorted_by_keyboard_and_in_its_url(scene, console):
    page = console.open("/instances")
    names = page.locator("tbody th")
    expect(names).to_have_text(["reminders", "suggestions", "carts", "sessions", "orders"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")  # Skips to the content.
    page.keyboard.press("Tab")
    page.keyboard.type("TIER=gold")
    expect(names).to_have_text(["orders"])
    page.keyboard.type(" no-such")
    expect(page.locator("#list")).to_contain_text("No instance matches")

    page.get_by_role("searchbox").fill("small")
    page.get_by_label("State").select_option("attention")
    page.get_by_label("Namespace").select_option(scene.shop)
    expect(names).to_have_text(["reminders", "carts"])
    page.get_by_role("link", name="Name", exact=True).press("Enter")
    expect(names).to_have_text(["carts", "reminders"])
    asked = {"q": "small", "state": "attention", "namespace": scene.shop, "sort": "name"}
    assert dict(parse_qsl(urlsplit(page.url).query)) == asked
    page.reload()
    expect(names).to_have_text(["carts", "reminders"])
    expect(page.get_by_label("State")).to_have_value("attention")


def test_an_instance_is_shown_from_its_commit_to_its_workloads(scene, console):
    page = console.open(f"/instances/{scene.shop}/orders")
    nodes = [
        f"{scene.first_commit[:7]}{AUTHOR}",
        "orders",
        "main",
        "orders",
        "orders",
        "orders-app",
    ]
    expect(page.locator(".node")).to_contain_text(nodes)
    expect(page.locator("#parameters")).to_contain_text(f"note: {MARKUP}")
    expect(page.locator("#parameters")).to_contain_text("the Secret admin are never shown")
    expect(page.locator("#details")).to_contain_text("<b>orders.yaml:10")
    expect(page.get_by_role("link", name="Dashboard")).to_have_attribute("href", DASHBOARD)

    expect(page.locator("#details")).to_contain_text("5.00 USD")
    console.go(page, f"/instances/{scene.shop}/reminders")
    expect(page.locator("#details")).to_contain_text("None, while no broker holds it")

    console.go(page, f"/instances/{scene.shop}/carts")
    expect(page.locator("h1")).to_contain_text("in the bin")
    expect(page.locator("#waits")).to_contain_text("Then its data is destroyed")
    page.get_by_role("link", name="Read its commits too").click()
    expect(page.locator("#history")).to_contain_text("From Git and the cluster")
    expect(page.locator("#history tbody")).to_contain_text(f"{scene.first_commit[:7]} {AUTHOR}")

    console.go(page, f"/instances/{scene.shop}/sessions")
    expect(page.locator("#details")).to_contain_text(SCRIPT_URL)
    expect(page.get_by_role("link", name="Dashboard")).to_have_count(0)


def test_every_page_is_accessible_fits_a_phone_and_has_no_secret_or_foreign_markup(scene, console):
    page = console.open(f"/marketplace?namespace={scene.shop}")
    form = page.locator(".plan a").first.evaluate("link => link.href").removeprefix(console.root)
    instances = [f"/instances/{scene.shop}/{name}" for name in ("orders", "reminders", "none")]
    for path in (
        "/",
        "/instances",
        *instances,
        scene.hold_path,
        "/marketplace",
        form,
        "/diff?ref=main",
    ):
        sent = page.goto(console.root + path).text()
        assert [value for value in scene.secret_values() if value in sent] == []
        expect(
            page.locator("main img, main b, a:not([href^='/'], [href^='#'], [href^=http])")
        ).to_have_count(0)
        controls = []
        for size, scheme in ((DESKTOP, "light"), (PHONE, "dark")):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            assert axe_faults(page) == {}, (path, scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], path
            controls.append(page.locator(":is(a, button, input, select):visible").count())
        assert controls[0] == controls[1], path


def test_who_may_only_read_gets_no_button_but_whom_to_ask(scene, new_console):
    viewer = new_console("--kubeconfig", scene.user("viewer", "viewer"))
    page = viewer.open()
    expect(page.locator("h1")).to_have_text("4 things need a person")
    for path, words in (
        ("/", "Your role may not sync"),
        (f"/instances/{scene.shop}/orders", "Your role may not rotate"),
        (scene.hold_path, "Your role may not approve"),
    ):
        expect(viewer.go(page, path).locator("main")).to_contain_text(words)
        expect(page.get_by_role("button")).to_have_count(0)
    expect(page.locator("#consumers")).to_contain_text("That is unknown")
    assert "watch failing" not in viewer.command.logs


def test_a_team_sees_and_rotates_in_its_namespace_and_learns_nothing_of_another(scene, new_console):
    console = new_console("--kubeconfig", scene.user("team", "developer", scene.shop))
    page = console.open()
    expect(page.locator("h1")).to_have_text("3 things need a person")
    expect(page.locator("#sight")).to_contain_text(f"shows only the namespace {scene.shop}")
    expect(page.locator("#costs")).to_contain_text("10.00 USD")  # The agent has told it.
    assert axe_faults(page) == {}
    for path in ("/", "/instances", "/marketplace", scene.hold_path):
        assert "suggestions" not in console.go(page, path).content()
        assert scene.search not in page.content()
    expect(page.locator("h1")).to_have_text("This hold is not open")
    console.go(page, f"/instances/{scene.search}/suggestions")
    expect(page.locator("h1")).to_have_text("Your rights do not cover this")
    page.get_by_label("Namespace").fill(scene.shop)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("3 things need a person")

    before = scene.cluster.secret("orders")
    console.go(page, f"/instances/{scene.shop}/orders").get_by_role("button", name="Rotate").click()
    expect(page.locator("#outcome")).to_contain_text("It has accepted")
    eventually(lambda: scene.cluster.secret("orders") != before)
    eventually(lambda: "unbind" in scene.world.broker.operations())


def test_a_team_sees_its_own_hold_and_cannot_approve_it(scene, new_console):
    console = new_console("--kubeconfig", scene.user("searcher", "developer", scene.search))
    page = console.open(f"/?namespace={scene.search}")
    page.get_by_role("link", name="Review").click()
    expect(page.locator("#leaving")).to_contain_text(f"{scene.search}/suggestions")
    expect(page.locator("#approve")).to_contain_text("Ask the administrator")
    expect(page.get_by_role("button")).to_have_count(0)
