"""A running `brokersync ui`, and a browser's tabs on it."""

import re
from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe

from tests.support.waiting import PATIENCE, eventually

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}


def axe_faults(page):
    """The serious and critical ones, each with the elements that have it."""
    found = Axe().run(page).response["violations"]
    serious = (each for each in found if each["impact"] in ("serious", "critical"))
    return {each["id"]: [node["html"] for node in each["nodes"]] for each in serious}


def ask_fields(page, button):
    """What a click on the button would send."""
    return page.get_by_role("button", name=button).evaluate(
        "button => Object.fromEntries(new FormData(button.form))"
    )


class Console:
    """`command` is the process that prints the links."""

    def __init__(self, command, browser):
        self.command, self._browser = command, browser
        self.root = None  # The URL of the overview, without its last slash, once a tab is open.
        self._contexts, self._faults, self._used = [], [], set()

    def link(self):
        """One that has not been used."""

        def unused():
            printed = re.findall(r"http://\S+/login\?token=\S+(?=\n)", self.command.stdout)
            return printed[-1] not in self._used and printed[-1]

        self._used.add(link := eventually(unused, describe=lambda: self.command))
        return link

    def open(self, path="/", **options):
        """A page in a new browser profile. The options are those of Playwright's contexts."""
        page = self.blank_page(**options)
        page.goto(self.link())
        self.root = page.url.rstrip("/")
        return self.go(page, path)

    def go(self, page, path):
        page.wait_for_selector("body:not([data-template='loading.html'])")
        if page.url != self.root + path:
            page.goto(self.root + path)
            page.wait_for_selector("body:not([data-template='loading.html'])")
        return page

    def close(self):
        """Fails if a script has failed, the policy was violated, or another host was asked."""
        for context in self._contexts:
            context.close()
        faults, self._contexts, self._faults = self._faults, [], []
        assert faults == []

    def blank_page(self, **options):
        """In a profile that is not signed in."""
        self._contexts.append(self._browser.new_context(**{"viewport": DESKTOP} | options))
        page = self._contexts[-1].new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: self._faults.append(error))
        page.on("console", self._note_message)
        page.on("request", self._note_request)
        return page

    def _note_message(self, message):
        if "Content Security Policy" in message.text:
            self._faults.append(message.text)

    def _note_request(self, request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            self._faults.append(request.url)
