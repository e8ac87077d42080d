"""Time ``lmk label`` in Chromium on a folder of large photos, with its model at rest and at work.

python benchmarks/labelling.py [--count 5000] [--rounds 7]

The photos are JPEGs of 6000 × 4000: the tutorial's leaves, enlarged, with a sensor's noise. A few are drawn, and the
rest are hard links to those, so reading from the disk is not measured. CPU time is the server's, and needs Linux.
"""

import argparse
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from lmk.annotations.store.database import LabelStore

LEAVES = runpy.run_path(str(Path(__file__).parents[1] / "docs/tutorials/draw_leaves.py"))
SIZE, DRAWN = (6000, 4000), 6
PATIENCE = 1_800_000  # milliseconds

# Resolves, in the page, once the screen has been drawn with this element's text matching.
DRAWN_WITH = """([id, pattern]) => new Promise((resolve) => {
  const matches = () => RegExp(pattern).test(document.getElementById(id).textContent);
  const look = () => (matches() ? resolve() : requestAnimationFrame(look));
  requestAnimationFrame(look);
})"""


def make_photos(folder: Path, count: int) -> list[np.ndarray]:
    """Returns the points of the first few."""
    points, noise = [], np.random.default_rng(0).normal(0, 4, (*SIZE[::-1], 1)).astype(np.int16)
    for number in range(count):
        path = folder / f"{number:05}.jpg"
        if number < DRAWN:
            picture, landmarks = LEAVES["draw_leaf"](number)
            pixels = np.asarray(picture.resize(SIZE, Image.Resampling.BILINEAR)) + noise
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)
            points.append((landmarks + 0.5) * SIZE / picture.size - 0.5)
        else:
            os.link(folder / f"{number % DRAWN:05}.jpg", path)
    print(f"{count} photos of {path.stat().st_size / 1e6:.1f} MB")
    return points


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def decoding_seconds(folder: Path) -> float:
    started = time.process_time()
    for number in range(DRAWN):
        np.asarray(Image.open(folder / f"{number:05}.jpg"))
    return (time.process_time() - started) / DRAWN


def peak_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


class Timer:
    def __init__(self, page: Page, server: int, rounds: int) -> None:
        self.page, self.server, self.rounds = page, server, rounds

    def wait(self, element: str, pattern: str) -> None:
        self.page.evaluate(DRAWN_WITH, [element, pattern])

    def report(self, what: str, action: Callable[[], object], prepare: Callable[[], object] | None = None) -> None:
        """The median of several rounds if there is something to prepare each with, and otherwise of one."""
        times = []
        for _ in range(self.rounds if prepare else 1):
            if prepare:
                prepare()
                self.page.wait_for_timeout(1000)  # a user looks before acting
            wall, cpu = time.perf_counter(), cpu_seconds(self.server)
            action()
            times.append((time.perf_counter() - wall, cpu_seconds(self.server) - cpu))
        wall, cpu = map(statistics.median, zip(*times, strict=True))
        print(f"{what:<52}{wall:7.2f} s   ({cpu:.2f} s of the server's CPU)", flush=True)

    def press(self, key: str, element: str = "hint", pattern: str = "^(?!Opening)") -> None:
        self.page.keyboard.press(key)
        self.wait(element, pattern)

    def zoom(self) -> None:
        with self.page.expect_response("**/tiles/0/**") as tile:
            for _ in range(6):
                self.page.keyboard.press("+")
        tile.value.finished()

    def jump(self) -> None:
        self.page.locator("#image-rows li").last.dispatch_event("click")
        self.wait("hint", "^(?!Opening)")

    def scroll(self) -> None:
        self.page.eval_on_selector("#image-list", "(list) => (list.scrollTop += 3000)")

    def save(self) -> None:
        with self.page.expect_response(lambda response: response.request.method == "POST"):
            self.page.keyboard.press("s")
            self.page.mouse.click(*np.random.default_rng().integers(300, 500, 2).tolist())

    def working(self, when: str) -> None:
        self.report(f"open any image, {when}", self.jump, self.scroll)
        self.report(f"zoom in until it is sharp, {when}", self.zoom, lambda: (self.scroll(), self.jump()))
        self.report(f"save a click, {when}", self.save, lambda: None)


def accept(store: LabelStore, points: list[np.ndarray], count: int) -> None:
    with store.transaction(writes=True) as tables:
        for image, position in tables.execute("SELECT id, position FROM images WHERE position < ?", [count]).fetchall():
            tables.set_cells(image, {f"1/{k}": {"xy": xy} for k, xy in enumerate(points[position % DRAWN].tolist())})


def measure(timer: Timer, address: str, store: LabelStore, points: list[np.ndarray], count: int) -> None:
    page = timer.page
    store.put(landmarks=list(enumerate(LEAVES["NAMES"])))
    timer.report("load the page, with its first image", lambda: (page.goto(address), timer.wait("hint", "^Click")))
    timer.working("model at rest")

    accept(store, points, DRAWN)
    expect(page.locator("#learning")).to_contain_text("Placing points", timeout=PATIENCE)
    tasks = Path(f"/proc/{timer.server}/task").glob("*/children")
    (worker,) = (int(child) for task in tasks for child in task.read_text().split())
    print(
        f"first training, on {DRAWN} images: {store.get('rounds')[0]['seconds']} s ({cpu_seconds(worker):.0f} s of CPU)"
    )

    def placed() -> np.ndarray:
        with store.transaction() as tables:
            done = tables.execute("SELECT count(*) FROM images WHERE round").fetchone()[0]
        return np.array([time.perf_counter(), cpu_seconds(worker), done])

    before = placed()
    timer.working("model at work")
    wall, cpu, done = placed() - before
    print(f"the model placed {done:.0f} images meanwhile: {wall / done:.2f} s each ({cpu / done:.2f} s of CPU)")
    print(
        f"that CPU time is {cpu / done / decoding_seconds(store.work.parent):.2f} times what Pillow takes to decode one"
    )
    print(f"peak memory: server {peak_megabytes(timer.server):.0f} MB, model {peak_megabytes(worker):.0f} MB")

    with page.expect_response("**/training"):
        page.select_option("#model", "")
    accept(store, points, count)
    page.click("#open-export")
    timer.report("export all as TPS", lambda: timer.press("Enter", "export-result", "^Wrote"))


@contextmanager
def serving(folder: Path, what: str) -> Iterator[tuple[int, str]]:
    """The server's process and its address."""
    command, started = [Path(sys.executable).with_name("lmk"), "label", folder, "--no-browser"], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            print(f"{what}: {time.perf_counter() - started:.2f} s ({cpu_seconds(server.pid):.2f} s of CPU)")
            yield server.pid, address
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        points = make_photos(folder := Path(name), options.count)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        with serving(folder, "start") as (server, address):
            timer = Timer(page, server, options.rounds)
            measure(timer, address, LabelStore(folder / "lmk-labels"), points, options.count)
        page.goto("about:blank")  # or else it would have the next server look at the folder too
        with serving(folder, "start with all labelled"):
            for number in reversed(range(options.count)):
                (folder / f"{number:05}.jpg").rename(folder / f"{number + 1:05}.jpg")
        with serving(folder, "start with all renumbered"):
            pass


if __name__ == "__main__":
    main()
