"""The HTML report, in a real browser."""

import pytest

from agent.report.diff.html_page import html_page
from tests.support.reports import hostile_review, large_review, mixed_review, review
from tests.support.waiting import PATIENCE


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page loads anything or logs an error."""
    file, requests, errors = tmp_path / "report.html", [], []

    def open_page(shown, **options):
        file.write_text(html_page(shown), "utf-8")
        page = browser.new_page(offline=True, **options)
        page.set_default_timeout(PATIENCE * 1000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(file.as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert (set(requests), errors) == ({file.as_uri()}, [])


def listed(page):
    visible = "all => all.filter(each => each.checkVisibility()).map(each => each.id)"
    return page.locator("article").evaluate_all(visible)


def drawn(page, tone=""):
    return sorted(page.locator(f".node{tone} title").all_text_contents())


def test_the_graph_marks_the_changes_among_their_unchanged_neighbours(show):
    page = show(mixed_review())
    assert page.inner_text("h1").startswith("This deprovisions shop/legacy")
    assert drawn(page, ".delete") == [
        "Secret shop/legacy-login",
        "ServiceBinding shop/legacy",
        "ServiceInstance shop/legacy",
    ]
    assert drawn(page, "[class='node ']") == [
        "ClusterServiceBroker main",
        "Secret shop/app-login",
        "ServiceBinding shop/app",
    ]
    assert page.locator("svg path").count() == 9
    page.click(".node.create")
    assert page.get_attribute("article:target", "id") == "ServiceInstance web/cache"


def test_filters_narrow_the_list_and_the_graph_and_own_up_to_hidden_destruction(show):
    page = show(mixed_review())
    page.select_option("#namespace", "web")
    assert listed(page) == ["ServiceInstance web/cache"]
    assert drawn(page) == ["ClusterServiceBroker main", "ServiceInstance web/cache"]
    assert page.inner_text("#shown") == "1 of 6 match, 2 destructive hidden"
    page.select_option("#namespace", "shop")
    page.select_option("#action", "update")
    assert listed(page) == ["ServiceInstance shop/orders", "ServiceInstance shop/edited"]


def test_five_thousand_changes_come_in_parts_with_all_the_destruction_in_the_first(show):
    page = show(large_review(5000, doomed=200))
    assert (len(listed(page)), len(drawn(page)), len(drawn(page, ".delete"))) == (300, 91, 90)
    page.click("#more")
    page.click(".changes button")
    assert (len(listed(page)), len(drawn(page))) == (600, 181)
    page.fill("#name", "DB-2499")
    assert [each.split()[1] for each in listed(page)] == ["team-49/db-2499"] * 2
    assert len(drawn(page)) == 4


def test_without_scripts_the_page_still_lists_everything(show):
    page = show(mixed_review(), java_script_enabled=False)
    assert page.locator("article:visible").count() == 6
    assert page.locator("#filters").is_hidden()


def test_a_plan_without_changes_says_so(show):
    assert show(review()).inner_text("h1") == "No changes."


def test_hostile_text_stays_text(show):
    page = show(hostile_review())
    assert page.locator("img, main a:not(svg a), main script").count() == 0
    assert page.title().startswith("This deprovisions")
    assert len(drawn(page)) == 5
    for place in ("h1", ".destructive", ".changes", ".hold", ".error", "svg"):
        assert "</script><img src=x" in page.locator(place).first.text_content()
    assert "\u202e" not in page.content()
