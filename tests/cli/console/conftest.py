"""A real `forestay console` for some user, and a page of headless Chromium on it."""

import os
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.applications import apps
from tests.support.chromium import ARGUMENTS, find_chromium
from tests.support.commands import SCRIPTS, forestay
from tests.support.platforms import acme_images, own_kit
from tests.support.policies import policies
from tests.support.remotes import clusters
from tests.support.signing import git_keys
from tests.support.source_servers import source_tools
from tests.support.syncs import syncs

__all__ = [
    "acme_images",
    "apps",
    "clusters",
    "forestay",
    "git_keys",
    "own_kit",
    "policies",
    "source_tools",
    "syncs",
]

_PATIENCE_MS = 1000 * float(os.environ.get("FORESTAY_TEST_PATIENCE") or 60)


class Console:
    def __init__(self, user, *arguments):
        command = [
            SCRIPTS / "forestay",
            "console",
            "--port",
            "0",
            "--kubeconfig",
            user.kubeconfig,
            *arguments,
        ]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.link = self.process.stdout.readline().strip()
        self.address, _, self.token = self.link.partition("/#token=")

    def stop(self):
        self.process.terminate()
        self.process.stdout.close()
        assert self.process.wait(20) == 0


@pytest.fixture
def consoles():
    started = []

    def start(user, *arguments):
        started.append(Console(user, *arguments))
        return started[-1]

    yield start
    for console in started:
        console.stop()


@pytest.fixture
def browse():
    """Opens a link. Any script error, breach of the page's policy or request to another host fails the test.

    Playwright keeps an event loop running in this thread, so it must not outlive the test.
    """
    faults = []
    expect.set_options(timeout=_PATIENCE_MS)

    def open_page(link):
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(_PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url),
        )
        page.goto(link)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=ARGUMENTS)
        yield open_page
        browser.close()
    assert faults == []
