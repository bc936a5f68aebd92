"""A page object for the generated site, shared by the browser tests."""

from urllib.parse import urlencode

from playwright.sync_api import expect


class SiteUser:
    def __init__(self, page, root):
        self.page, self.root, self.errors = page, root, []
        self.panel = page.locator("#ad-panel")
        self.results = page.locator(".ad-finder a[role=option]")
        page.set_default_timeout(15_000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("request", self._check_request)

    def _check_request(self, request):
        if not request.url.startswith((self.root, "data:", "blob:")):
            self.errors.append(f"A request left the site: {request.url}")

    def open_page(self, path="index.html"):
        self.page.goto(self.root + path)

    def search_for(self, text):
        """Search for `text` and return the URI of each result, best first, or the title for a team's own page."""
        if not self.page.locator(".ad-finder[open]").count():
            self.page.keyboard.press("Control+k")
        self.page.get_by_role("combobox", name="Search").fill(text)
        self.page.locator(".ad-finder[aria-busy=false]").wait_for()
        return self.results.evaluate_all("all => all.map(a => a.title || a.querySelector('bdi').textContent)")

    def open_explorer(self, uri, **view):
        self.page.goto("about:blank")
        self.open_page(f"explorer.html#{urlencode({'uri': uri, **view}, doseq=True)}")
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.locator(".ad-atlas[aria-busy=false]").wait_for()

    def click_button(self, name, within="#ad-canvas"):
        """Click the explorer button whose accessible name equals or matches `name`."""
        self.page.locator(within).get_by_role("button", name=name, exact=True).first.click()
        self.wait_until_idle()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_idle()

    def tab_to(self, locator):
        for _ in range(120):
            if locator.evaluate_all("all => all.includes(document.activeElement)"):
                return
            self.page.keyboard.press("Tab")
        expect(locator).to_be_focused()

    def get_boxes(self, selector=".box:not(.slim)"):
        """Return the URI of each box that matches `selector`, or the name of a group or pipeline."""
        return self.page.locator(f"#ad-canvas {selector} > .head > title").all_text_contents()

    def get_edge_titles(self, selector=".wire"):
        return self.page.locator(f"#ad-canvas {selector} > title").all_text_contents()

    def download_file(self, label):
        self.page.get_by_text("Save", exact=True).click()
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=label).click()
        return download.value.path().read_bytes()
