"""The system's own browsers, driven by Playwright, which has nothing to download."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSERS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
expect.set_options(timeout=30_000)  # for a busy machine


def program(*names):
    """The first that is on the PATH. Without any, the test is skipped, or fails in CI."""
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {names[0]} on the PATH")
    return found


@contextmanager
def launched(name, args=()):
    """One at a time in a process. A stock Firefox speaks WebDriver BiDi, which Playwright calls a channel."""
    path = program(*BROWSERS[name])
    options = {"channel": "moz-firefox", "args": args} if name == "firefox" else {"args": ["--disable-gpu", *args]}
    with sync_playwright() as playwright, playwright[name].launch(executable_path=path, **options) as browser:
        yield browser
