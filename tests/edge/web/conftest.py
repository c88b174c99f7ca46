"""The real agent behind Mosquitto, and the system's Chromium."""

import http.client
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from airsill import config
from airsill.agent import agent as loop
from airsill.agent.clock import System
from airsill.web import server, status_page
from servers import HOST, Agent, Mosquitto, free_port, program, until

expect.set_options(timeout=30_000)
# Chromium would otherwise emulate one.
NO_GPU = ["--disable-gpu", "--disable-software-rasterizer"]


class Site:
    def __init__(self, broker, agent, port, clock=None):
        self.broker, self.agent, self.port, self.clock = broker, agent, port, clock
        self.url = f"http://{HOST}:{port}/"

    def get(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection(HOST, self.port, timeout=30)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as reply:
            reply.text = reply.read().decode()
        return reply

    def json(self, path):
        return json.loads(self.get(path).text)

    def until(self, check, what=None):
        """The agent's clock, if it is ours, gains up to 5 s meanwhile: too little for a silence."""
        skips = iter([0.5] * 10 if self.clock else [])

        def hurried():
            if not (result := check()) and (skip_s := next(skips, 0)):
                self.clock.skip(skip_s)
            return result

        return until(hurried, 60, what)

    def send(self, messages):
        """Publish, and wait until the page knows of it."""
        messages, before = list(messages), self.json("/api/fleet")["ledger"]["received"]
        self.broker.publish(messages)
        self.until(
            lambda: self.json("/api/fleet")["ledger"]["received"] >= before + len(messages),
            lambda: getattr(self.agent, "log", "the agent has not received them"),
        )


@pytest.fixture(scope="session")
def start_site(tmp_path_factory):
    @contextmanager
    def start(settings="", tables="", mqtt=""):
        folder, port = tmp_path_factory.mktemp("site"), free_port()
        text = f'clock = "system"\n{settings}\n[web]\nlisten = "{HOST}:{port}"\n{tables}'
        with (
            Mosquitto(folder / "broker") as broker,
            Agent(folder, broker, settings=text, mqtt=mqtt) as agent,
        ):
            yield Site(broker, agent, port)

    return start


class Clock(System):
    """It can skip, and stand still so that no device falls silent while a slow test looks at it."""

    def __init__(self):
        self._ahead_s, self._paused = 0.0, None
        self._epoch = time.time() - time.monotonic()

    def monotonic(self):
        return (self._paused or time.monotonic()) + self._ahead_s

    def wall(self):
        return self._epoch + self.monotonic()

    def pause(self):
        self._paused = time.monotonic()

    def skip(self, seconds):
        self._ahead_s += seconds


@pytest.fixture(scope="session")
def start_timed_site(tmp_path_factory):
    """As `start_site`, but the agent runs on a thread, and by the site's `clock`.

    Its visitors never wait for their share of the CPU, since tests click faster than people.
    """

    @contextmanager
    def start(settings="", tables="", retained=()):
        folder, port, clock = tmp_path_factory.mktemp("site"), free_port(), Clock()
        text = f'clock = "system"\n{settings}\n[web]\nlisten = "{HOST}:{port}"\n{tables}'
        with Mosquitto(folder / "broker") as broker, ThreadPoolExecutor(1) as thread:
            if retained:
                broker.publish(retained, retain=True)
            process = Agent(folder, broker, settings=text)
            loaded = config.load(process.config)
            agent = loop.Agent(loaded, clock)
            running = thread.submit(agent.run)
            try:
                with mock.patch.object(server, "BURST_CPU_S", math.inf), status_page(agent, loaded):
                    until(lambda: agent.status.broker.ok)
                    site = Site(broker, agent, port, clock)
                    site.config = process.config
                    yield site
            finally:
                agent.stop()
            running.result()

    return start


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=NO_GPU)


@pytest.fixture(scope="module")
def spare_tabs(browser):
    """Those of earlier tests, left blank. A new one costs more than most tests do."""
    return []


@pytest.fixture
def visit(browser, spare_tabs):
    """Opens the page. A script error, a policy breach or a request elsewhere fails the test."""
    problems = []

    def new_tab():
        page = browser.new_page()
        page.clock.install()
        return page

    def open_page(site, width=1280, **choices):
        page = spare_tabs.pop() if spare_tabs else new_tab()
        watchers = {
            "pageerror": lambda error: problems.append(error.stack),
            "console": lambda said: "net::ERR_" in said.text or problems.append(said.text),
            "request": lambda ask: ask.url.startswith(site.url) or problems.append(ask.url),
        }
        for event, watcher in watchers.items():
            page.on(event, watcher)
            leaving.callback(page.remove_listener, event, watcher)
        leaving.callback(spare_tabs.append, page)
        leaving.callback(page.goto, "about:blank")
        leaving.callback(page.mouse.move, 0, 0)
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(f"{site.url}#{urlencode(choices)}")
        page.wait_for_selector("h1")
        return page

    with ExitStack() as leaving:
        yield open_page
    assert not problems
