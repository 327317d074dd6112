"""The diff of a branch, in a real browser."""

import socket

import pytest
from playwright.sync_api import expect

from tests.support.manifests import binding, instance
from tests.support.waiting import PATIENCE

BRANCH = "fix/<b>größe&x"


@pytest.fixture
def proposed(world):
    """The branch replaces orders with a queue. The source's own settings give a grace period."""
    repo = world.repo
    repo.commit(instance("orders"), binding("orders"), instance("cache"))
    world.agent.sync("--deletion-grace=1d")
    repo.switch(BRANCH)
    repo.commit(instance("cache", "medium"), remove=("orders", "orders-binding"))
    repo.switch("main")
    return world


def compare(page, branch):
    page.get_by_label("Branch").fill(branch)
    with page.expect_navigation():
        page.get_by_role("button", name="Compare").click()


def test_a_branch_is_shown_as_diff_shows_it_and_nothing_is_touched(proposed, console, tmp_path):
    repo, calls = proposed.repo, proposed.broker.operations()
    repo.write({"unfinished.yaml": "kind: ["})
    state = repo.git("status", "--porcelain", "--branch"), repo.git("for-each-ref")
    audit = proposed.cluster.audit()
    page = console.open("/diff")
    expect(page.locator("#result")).to_contain_text("Name a branch")

    compare(page, BRANCH)
    report = proposed.agent.diff("--ref", BRANCH, "--deletion-grace=1d").json
    expect(page.locator(".headline")).to_have_text(report["summary"])
    expect(page.locator(".destructive")).to_contain_text("can be undone")
    expect(page.locator(".node.delete")).to_have_count(3)
    expect(page.locator("article").first).to_have_css("border-left-width", "4px")
    page.get_by_label("Action").select_option("update")
    expect(page.locator("#shown")).to_have_text("1 of 3 match, 2 destructive hidden")

    compare(page, BRANCH[:-1])
    expect(page.locator("#result")).to_contain_text(f"did you mean '{BRANCH}'?")
    compare(page, f"--output={tmp_path}/written")
    expect(page.locator("#result")).to_contain_text("is not a valid ref")

    assert [each for each in audit.writes() if not each.resource.startswith("selfsubject")] == []
    assert proposed.broker.operations() == calls
    assert (repo.git("status", "--porcelain", "--branch"), repo.git("for-each-ref")) == state


def test_a_fetch_that_hangs_says_so_and_holds_up_no_other_page(world, console):
    page = console.open("/diff")
    expect(page.locator("#result")).to_contain_text("There is no source")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        spec = {"repository": f"http://127.0.0.1:{silent.getsockname()[1]}/services.git"}
        metadata = {"namespace": world.agent.namespace, "name": "slow"}
        head = {"apiVersion": "brokersync.dev/v1alpha1", "kind": "GitSource"}
        world.cluster.create(head | {"metadata": metadata, "spec": spec})
        expect(page.get_by_label("Source")).to_contain_text("slow")
        # While a page waits for the next one, Playwright cannot ask it anything.
        shown = page.evaluate(
            "() => (document.querySelector('#comparison').requestSubmit(),"
            " document.querySelector('main').innerText)"
        )
        assert "Fetching the branch" in shown
        with silent.accept()[0]:
            other = console.go(page.context.new_page(), "/marketplace")
            expect(other.locator("main")).to_contain_text("No plans are on offer")
    expect(page.locator("#result")).to_contain_text("could not be compared")
    expect(page.locator("#fetching")).to_have_text("", use_inner_text=True)
