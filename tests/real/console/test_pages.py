"""The console's pages, in a real browser."""

from playwright.sync_api import expect


def test_the_overview_follows_the_cluster(world, console):
    page = console.open()
    expect(page.locator("main")).to_contain_text("No source yet")
    world.agent.sync()
    expect(page.locator("main")).to_contain_text("ready")
