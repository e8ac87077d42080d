"""Work through ``lmk label`` in Chromium as a user would, clicking where a file of true landmarks says.

python docs/tutorials/replay_labelling.py FOLDER TRUTH [--images 26] [--pictures DIR] [--scale-bar X0 Y0 X1 Y1 MM]

It places every point until the model offers some, and then corrects only those that are too far off. For each
training it prints the error that the page plots, and the true one on all other images. It ends by exporting
FOLDER/landmarks.tps. FOLDER must hold the images of TRUTH, and no labels.
"""

import argparse
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

import lmk
from lmk.annotations.store.database import LabelStore
from lmk.annotations.store.reading import read_store

MODULE = "(path) => import(`./page/${path}.js`)"
PATIENCE = 900_000  # milliseconds


class ScriptedUser:
    def __init__(self, page: Page, truth: dict[str, np.ndarray], options: argparse.Namespace) -> None:
        self.page, self.truth, self.options, self.moved = page, truth, options, []
        self._view, self._editor = (page.evaluate_handle(MODULE, name) for name in ("viewport", "editor"))

    def on_screen(self, position: np.ndarray) -> np.ndarray:
        corner = self.page.locator("#canvas").bounding_box()
        inside = self._view.evaluate("({ view }, xy) => view.toScreen(xy)", [float(value) for value in position])
        return np.add(inside, [corner["x"], corner["y"]])

    def picture(self, name: str) -> None:
        if self.options.pictures:
            self.page.wait_for_timeout(800)
            shot = Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")
            shot.save(self.options.pictures / f"label-{name}.webp", quality=72, method=6)

    def wait_for_model(self) -> None:
        self.page.wait_for_timeout(1500)
        expect(self.page.locator("#learning")).to_contain_text("more accepted image", timeout=PATIENCE)

    def set_scale(self, x0: float, y0: float, x1: float, y1: float, millimetres: float) -> None:
        self.page.keyboard.press("r")
        for end in (x0, y0), (x1, y1):
            self.page.mouse.click(*self.on_screen(np.array(end)))
        self.page.fill("#length", f"{millimetres:g}")
        self.page.get_by_label("For all images").check()
        self.page.get_by_role("button", name="Set", exact=True).click()
        expect(self.page.locator("#scale-dialog")).to_be_hidden()

    def label(self, number: int) -> None:
        """The open image."""
        expect(self.page.locator("#hint")).to_have_text(re.compile("^(Click|Drag)"))
        name = self.page.inner_text("#image-name")
        for landmark, point in enumerate(self.truth[name]):
            offered = self._editor.evaluate("(module, id) => module.pointOf(id)", landmark)
            if offered is None:
                if (number, landmark) == (1, 3):
                    self.page.mouse.move(*self.on_screen(point))
                    self.picture("first")
                self.page.mouse.click(*self.on_screen(point))
            elif offered["xy"] is None or np.linalg.norm(offered["xy"] - point) > self.options.tolerance:
                self.page.locator("#landmark-list li").nth(landmark).click()
                self.page.mouse.click(*self.on_screen(point))
            self.moved.append(not self._editor.evaluate("(module, id) => module.pointOf(id).model", landmark))

    def true_error(self) -> float:
        records = read_store(self.options.folder / "lmk-labels", with_model=True).records
        placed = [each for each in records if each.details.model_placed]
        return float(np.nanmean([np.linalg.norm(each.points - self.truth[each.place], axis=1) for each in placed]))


def replay(page: Page, data: lmk.Annotations, options: argparse.Namespace) -> None:
    truth = {Path(image).name: points.numpy() for image, points in zip(data.images, data.points, strict=True)}
    page.fill("#new-names", "\n".join(data.scheme.names))
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#landmarks-dialog")).to_be_hidden()
    user, store, true_errors = ScriptedUser(page, truth, options), LabelStore(options.folder / "lmk-labels"), []
    if options.scale_bar:
        user.set_scale(*options.scale_bar)
    for number in range(1, options.images + 1):
        if number == options.review_picture:
            page.mouse.move(0, 0)
            user.picture("review")
        user.label(number)
        expect(page.locator("#saving")).to_have_text("All saved")
        name = page.inner_text("#image-name")
        page.get_by_role("button", name="Accept, and next").click()  # which waits until the image has been seen
        expect(page.locator("#image-name")).not_to_have_text(name)
        user.wait_for_model()
        if len(store.get("rounds", [])) > len(true_errors):
            true_errors.append(user.true_error())
            page.locator("#image-rows li.model, #image-rows li.doubtful").first.click()  # the newest model's worst
            page.wait_for_timeout(500)
    rounds = page.request.get(page.url.partition("#")[0] + "api/changes").json()["learning"]["rounds"]
    for each, true_error in zip(rounds, true_errors, strict=True):
        checked = f"{each.get('correction', np.nan):.1f} px on the next {each.get('checked', 0)}"
        print(f"{each['images']} images, {each['seconds']} s: {checked}, and {true_error:.2f} px on all the others")
    print(page.text_content("#expected"))
    page.click("#open-export")
    page.check("#with-model")
    page.get_by_role("button", name="Export", exact=True).click()
    expect(page.locator("#export-result")).to_contain_text("Wrote", timeout=PATIENCE)
    print(page.inner_text("#export-result"), f"\n{sum(user.moved)} of {len(user.moved)} accepted points were placed")
    page.keyboard.press("Escape")
    user.picture("last")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--images", type=int, default=26, help="how many to accept")
    parser.add_argument("--tolerance", type=float, default=3, help="in pixels; a point further off is corrected")
    parser.add_argument("--scale-bar", type=float, nargs=5)
    parser.add_argument("--pictures", type=Path)
    parser.add_argument("--review-picture", type=int, default=4, help="the image to take it of")
    options = parser.parse_args()
    command = [Path(sys.executable).with_name("lmk"), "label", options.folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.goto(server.stdout.readline().split()[-1])
            replay(page, lmk.read_annotations(options.truth), options)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
