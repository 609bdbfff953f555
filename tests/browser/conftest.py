import re
import shutil
import signal
import subprocess
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from helpers import QUICK_JUDGE, TURNOVER
from turnover_cli.table.coach import Coach
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import Opponent
from turnover_cli.table.page_state import PageState
from turnover_cli.table.server import make_app
from turnover_env import format_record

expect.set_options(timeout=60_000)

# The page's pauses between cards are most of a test's time.
FASTER_TIMERS = """{
  const wait = setTimeout;
  window.setTimeout = (work, ms, ...more) => wait(work, ms / 20, ...more);
}"""


def _program(*names):
    found = filter(None, map(shutil.which, names))
    return next(found, None) or pytest.fail(f"these tests need {' or '.join(names)} on the PATH")


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


# In both browsers no name resolves, so they can reach nothing but the test's own server.
@pytest.fixture(scope="session")
def chromium(playwright):
    browser = playwright.chromium.launch(
        executable_path=_program("chromium", "chromium-browser", "google-chrome"),
        args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
    )
    yield browser
    browser.close()


@pytest.fixture(scope="session")
def firefox(playwright):
    """An ordinary Firefox, driven over WebDriver BiDi."""
    browser = playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=_program("firefox-esr", "firefox"),
        firefox_user_prefs={
            "network.dns.disabled": True,
            "network.trr.mode": 5,
            "network.proxy.type": 0,
            "ui.prefersReducedMotion": 1,
        },
    )
    yield browser
    browser.close()


@pytest.fixture
def browser(request):
    """Chromium, unless the test names a browser as this fixture's parameter."""
    return request.getfixturevalue(getattr(request, "param", "chromium"))


class Commands:
    """Runs commands that serve a page."""

    def __init__(self, folder):
        self._folder, self.running = folder, []

    def start(self, *words):
        """Returns the page's address."""
        port = [] if "--port" in words else ["--port", "0", "--no-browser"]
        command = [*TURNOVER, *map(str, words), *port]
        server = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.PIPE, text=True)
        self.running.append(server)
        found = (re.search(r"http://127\.0\.0\.1:\S+", line) for line in server.stdout)
        return next(filter(None, found))[0]

    def stop(self):
        """Presses Ctrl-C, and returns what the last command then prints."""
        server = self.running.pop()
        server.send_signal(signal.SIGINT)
        printed, _ = server.communicate(timeout=120)
        assert server.returncode == 130
        return printed


@pytest.fixture
def commands(tmp_path):
    # A background job ignores Ctrl-C, and the servers would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield (commands := Commands(tmp_path))
    while commands.running:
        commands.stop()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serves a record as g.txt from this process, which saves loading torch. Gives the address."""
    monkeypatch.chdir(tmp_path)
    servers = []

    def serve(record, agent=QUICK_JUDGE, *, replay=False, judge=QUICK_JUDGE):
        opponent, file = Opponent(agent, 0), tmp_path / "g.txt"
        file.write_text(format_record(record), "utf-8")
        first = file if replay else HumanGame(record, 0, opponent, file)
        state = PageState(opponent, Coach(judge), first)
        servers.append(make_server("127.0.0.1", 0, make_app(state), threaded=True))
        threading.Thread(target=servers[-1].serve_forever, args=[0.02], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].port}/"

    yield serve
    for server in servers:
        server.shutdown()


@pytest.fixture
def visit(browser):
    """Opens a tab that may neither fail in a script nor ask another host for anything."""
    context, faults = browser.new_context(reduced_motion="reduce"), []
    context.add_init_script(FASTER_TIMERS)

    def visit(address, size=(1280, 800)):
        page, origin = context.new_page(), address.split("/")[2]
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: origin in request.url or faults.append(request.url))
        page.goto(address)
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        return page

    yield visit
    context.close()
    assert faults == []
