import re
import shutil
import signal
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import TURNOVER

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    program = next(found, None) or pytest.fail("these tests need Chromium or Chrome on the PATH")
    with sync_playwright() as playwright:
        # No name resolves, so the browser can reach nothing but the test's own server.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(
            executable_path=program, args=[offline, "--no-proxy-server"]
        )


@pytest.fixture
def serve(tmp_path):
    """Starts a command that serves a page, and gives its address."""
    servers = []
    # A background job ignores Ctrl-C, and the servers would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def serve(*words):
        command = [*TURNOVER, *map(str, words), "--no-browser", "--port", "0"]
        servers.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        found = (re.search(r"http://127\.0\.0\.1:\S+", line) for line in servers[-1].stdout)
        return next(filter(None, found))[0]

    yield serve
    for server in servers:
        server.send_signal(signal.SIGINT)
        server.communicate(timeout=60)
    assert {server.returncode for server in servers} <= {130}


@pytest.fixture
def visit(browser):
    """Opens a tab that may neither fail in a script nor ask another host for anything."""
    context, faults = browser.new_context(reduced_motion="reduce"), []

    def visit(address, width=1280):
        page, origin = context.new_page(), address.split("/")[2]
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", faults.append)
        page.on("request", lambda request: origin in request.url or faults.append(request.url))
        page.goto(address)
        return page

    yield visit
    context.close()
    assert faults == []
