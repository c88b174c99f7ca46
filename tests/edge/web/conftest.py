"""The real agent behind Mosquitto, and the system's Chromium."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from airsill import config
from airsill.agent import agent as loop
from airsill.agent.clock import System
from airsill.web import status_page
from servers import HOST, Agent, Mosquitto, free_port, program, until

expect.set_options(timeout=30_000)


class Site:
    def __init__(self, broker, agent, port):
        self.broker, self.agent, self.port = broker, agent, port
        self.url = f"http://{HOST}:{port}/"

    def get(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection(HOST, self.port, timeout=30)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as reply:
            reply.text = reply.read().decode()
        return reply

    def json(self, path):
        return json.loads(self.get(path).text)

    def send(self, messages):
        """Publish, and wait until the page knows of it."""
        messages, before = list(messages), self.json("/api/fleet")["ledger"]["received"]
        self.broker.publish(messages)
        until(
            lambda: self.json("/api/fleet")["ledger"]["received"] >= before + len(messages),
            60,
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
    """As `start_site`, but the agent runs on a thread, and by the site's `clock`."""

    @contextmanager
    def start(settings=""):
        folder, port, clock = tmp_path_factory.mktemp("site"), free_port(), Clock()
        text = f'clock = "system"\n{settings}\n[web]\nlisten = "{HOST}:{port}"'
        with Mosquitto(folder / "broker") as broker, ThreadPoolExecutor(1) as thread:
            process = Agent(folder, broker, settings=text)
            loaded = config.load(process.config)
            agent = loop.Agent(loaded, clock)
            running = thread.submit(agent.run)
            try:
                with status_page(agent, loaded):
                    until(lambda: agent.status.broker.ok)
                    site = Site(broker, agent, port)
                    site.clock, site.config = clock, process.config
                    yield site
            finally:
                agent.stop()
            running.result()

    return start


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Opens the page. A script error, a policy breach or a request elsewhere fails the test."""
    problems, pages = [], []

    def open_page(site, width=1280, **choices):
        page = browser.new_page(viewport={"width": width, "height": 900})
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda said: "net::ERR_" in said.text or problems.append(said.text))
        page.on("request", lambda ask: ask.url.startswith(site.url) or problems.append(ask.url))
        page.clock.install()
        page.goto(f"{site.url}#{urlencode(choices)}")
        page.wait_for_selector("h1")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems
