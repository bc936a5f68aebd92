"""Launch of the system browser, and a loopback server for a site under a sub-path. The benchmarks use both."""

import os
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import sync_playwright

BROWSER_VARIABLE = "ADFDOCS_TEST_BROWSER"
BROWSER_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "msedge",
    "microsoft-edge",
)
MISSING_BROWSER_MESSAGE = (
    f"No Chromium, Chrome or Edge is on PATH. Install one, or set {BROWSER_VARIABLE} to its executable."
)
OFFLINE_FLAGS = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")
SUB_PATH = "/teams/data/"


def find_browser():
    return os.environ.get(BROWSER_VARIABLE) or next(filter(None, map(shutil.which, BROWSER_NAMES)), None)


@contextmanager
def launch_browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=[*OFFLINE_FLAGS, "--no-first-run"])
        yield browser
        browser.close()


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if not self.path.startswith(SUB_PATH):
            return self.send_error(404)
        self.path = self.path.removeprefix(SUB_PATH[:-1])
        return super().do_GET()

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, address):
        """Ignore the connections that a browser resets when it leaves a page."""


@contextmanager
def serve_site(site):
    """Serve the directory `site` and yield its root URL."""
    with _Server(("127.0.0.1", 0), partial(_Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{SUB_PATH}"
        server.shutdown()
