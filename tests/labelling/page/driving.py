"""The real command, and a user's hands and eyes on its page."""

import subprocess
import sys

from playwright.sync_api import expect

from lmk.annotations.store.database import LabelStore
from lmk.labelling.project import LabelProject
from tests.labelling.steps import cells_of


class Session:
    def __init__(self, folder, *options):
        self.folder, self.project = folder, LabelProject(folder, LabelStore(folder / "lmk-labels"))
        self.start(*options)

    def start(self, *options):
        program = "import sys, lmk.cli.main; sys.exit(lmk.cli.main.main())"
        command = [sys.executable, "-c", program, "label", self.folder, "--no-browser", *options]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.address = self.server.stdout.readline().split()[-1]

    def kill(self):
        """Returns once every process that shares its pipes has ended."""
        self.server.kill()
        assert "Traceback" not in self.server.communicate(timeout=60)[1]

    def cells(self, page, name):
        drawn(page)
        expect(page.locator("#saving")).to_have_text("All saved")
        return cells_of(self.project, name)

    def points(self, page, name):
        cells = self.cells(page, name)
        return [cells[key]["xy"] for key in sorted(cells) if "/" in key]


def drawn(page):
    page.evaluate("new Promise(requestAnimationFrame)")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def see(page, name):
    """Wait until this image has been on the screen for long enough to be judged."""
    expect(page.locator("#image-name")).to_have_text(name)
    drawn(page)
    expect(button(page, "Skip")).to_be_enabled()
