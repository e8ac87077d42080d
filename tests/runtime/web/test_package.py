"""The npm package as a web developer meets it: installed from its tarball, under Vite and in Node."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import lmk_runtime
from lmk_runtime.images import to_array
from lmk_runtime.paths import BUNDLED
from tests.runtime.web.photos import write_portraits, write_specks
from tests.runtime.web.sites import MANUAL, first_of, hold, serving
from tests.support.browsers import BROWSERS, launched, program

PIXELS = 0.05


@pytest.fixture(scope="module")
def app(tmp_path_factory, dist, portrait):
    """Its index.html is the manual's."""
    app = shutil.copytree(Path(__file__).parent / "app", tmp_path_factory.mktemp("package") / "app")
    shutil.copytree(dist, app.parent / "dist")  # npm takes a # in a path for a URL's
    npm = program("npm"), "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"
    subprocess.run([*npm, "pack", "../dist"], cwd=app, check=True)
    subprocess.run([*npm, "install", f"./lmk-{lmk_runtime.__version__}.tgz"], cwd=app, check=True)
    (example,) = re.findall(r"```html\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
    (app / "index.html").write_text(example)
    for name in "portraits", "specks":
        (app / "public" / name).mkdir(parents=True)
    write_portraits(app / "public/portraits", np.asarray(Image.fromarray(portrait[:400]).reduce(2)))
    write_specks(app / "public/specks")
    return app


@pytest.fixture(scope="module")
def addresses(node, app):
    with subprocess.Popen([node, "vite.js"], cwd=app, stdout=subprocess.PIPE, text=True) as vite:
        try:
            dev = next(line.strip() for line in vite.stdout if line.startswith("http"))
            shutil.copytree(app.parent / "dist", app / "site/demo")
            with serving(app / "site") as (built, _):
                yield {"dev": dev, "build": f"{built}/my/app/", "demo": f"{built}/demo/"}
        finally:
            vite.terminate()


@pytest.fixture(scope="module", params=BROWSERS)
def tab(request):
    with launched(request.param) as browser:
        yield browser.new_page()


@pytest.fixture
def probe(tab, addresses):
    def probe(mode, body, given=None):
        """Runs a function's body, which sees ``model``, ``given`` and what probe.html offers."""
        if tab.url != (url := f"{addresses[mode]}probe.html"):
            tab.goto(url)
            tab.wait_for_function("'loading' in window")
        script = f"async (given) => {{ const model = await loading; {body} }}"
        return json.loads(tab.evaluate(f"async (given) => JSON.stringify(await ({script})(given))", given))

    return probe


def names_in(app, folder):
    return sorted(f"{folder}/{file.name}" for file in (app / "public" / folder).iterdir())


def assert_points_of(app, names, found, within=PIXELS):
    expected = lmk_runtime.load("face68-open").predict([app / "public" / name for name in names])
    assert [len(each) for each in found] == [len(each.points) for each in expected] == [1] * len(names)
    apart = [np.abs(each[0]["points"] - own.points[0]).max() for each, own in zip(found, expected, strict=True)]
    assert not {name: pixels for name, pixels in zip(names, apart, strict=True) if not pixels < within}


def assert_pixels_of(app, name, image):
    expected = to_array(app / "public" / name)
    shape = image["height"], image["width"], -1
    assert shape[:2] == expected.shape[:2], name
    if expected.dtype == np.float32:
        np.testing.assert_allclose(np.reshape(image["deep"], shape), expected, atol=1e-5, err_msg=name)
        expected = expected * 255
    assert np.abs(np.reshape(image["data"], shape)[..., :3] - expected).max() <= 1, name


LISTED = "(image) => ({ ...image, data: [...image.data], deep: [...(image.deep ?? [])] })"


def test_the_tarball_holds_the_models_and_their_terms_but_not_the_demo(app):
    installed = {file.name for file in (app / "node_modules/lmk").iterdir()}
    assert installed > {"LICENSE", "lmk.d.ts", *(file.name for file in BUNDLED.iterdir())}
    assert not installed & {"demo", "index.html"}


def models_in(site):
    """Vite adds a hash of eight characters to each name."""
    return {file.stem[:-9] for file in site.rglob("assets/*.safetensors")}


@pytest.mark.parametrize("mode", ["dev", "build"])
def test_a_build_holds_no_research_model_and_the_dev_server_refuses_one_alike(probe, app, mode):
    models = {file.stem: lmk_runtime.load(file).terms for file in BUNDLED.glob("*.safetensors")}
    assert models_in(app / "site/my") == {name for name, terms in models.items() if terms.startswith("For any use")}
    message = probe(mode, "return lmk.load('face68').catch((error) => error.message)")
    assert re.match("face68: .*research only.*lmk/face68.safetensors", message)


def test_a_slim_build_holds_only_the_model_that_it_imports(tab, addresses, app):
    assert models_in(app / "slim") == {"face68-fast"}
    with serving(app / "slim") as (address, _):
        tab.goto(f"{address}/my/app/slim.html")
        tab.wait_for_function("'loading' in window")
        assert tab.evaluate("loading.then((model) => model.scheme.names.length)") == 68


def test_node_decodes_as_lmk_does(node, app):
    portraits, specks = names_in(app, "portraits"), names_in(app, "specks")
    example = re.search(r"```js\n(import .*?)```", MANUAL.read_text("utf-8"), re.S)[1]
    shutil.copy(app / "public/portraits/adobe.jpg", app / "portrait.jpg")
    script = f"""{example}
        const {{ decode }} = await import("lmk");
        const each = (names, work) => Promise.all(names.map((name) => openAsBlob(`public/${{name}}`).then(work)));
        const found = await each({portraits}, (blob) => model.predict(blob));
        console.log(JSON.stringify([found, (await each({specks}, decode)).map({LISTED})]));"""
    printed = subprocess.check_output([node, "--input-type=module", "--eval", script], cwd=app, text=True)
    count, (found, decoded) = map(json.loads, printed.splitlines())
    assert count == 1
    assert_points_of(app, portraits, found, within=0.2)  # sharp rounds an AVIF's colours otherwise
    for name, image in zip(specks, decoded, strict=True):
        assert_pixels_of(app, name, image)


@pytest.mark.parametrize("mode", ["dev", "build"])
def test_the_manual_s_page_takes_a_photo_that_comes_before_the_model(tab, addresses, app, mode):
    held = hold(tab, "**/assets/index-*.js")  # a build's script itself is held up too
    tab.goto(addresses[mode], wait_until="commit")
    tab.locator("input").set_input_files(app / "public/portraits/plain.png")
    if mode == "build":
        first_of(tab, held).continue_()
    expect(tab.locator("output")).to_have_text("Found 1")
    tab.unroute_all()


@pytest.mark.parametrize("mode", ["dev", "build"])
def test_by_name_by_url_and_in_a_worker(probe, app, mode):
    body = """const photo = await blobOf(given), byUrl = await lmk.load(modelUrl);
        return [await model.predict(photo), await byUrl.predict(photo), await inWorker(photo)];"""
    assert_points_of(app, ["portraits/adobe.jpg"] * 3, probe(mode, body, "portraits/adobe.jpg"))


@pytest.mark.parametrize("source", ["await blobOf(name)", "imageOf(name)"])
def test_a_browser_decodes_as_lmk_does(probe, app, source):
    portraits, specks = names_in(app, "portraits"), names_in(app, "specks")
    each = "return Promise.all(given.map(async (name) => {}))".format
    assert_points_of(app, portraits, probe("build", each(f"model.predict({source})"), portraits))
    for name, image in zip(specks, probe("build", each(f"lmk.decode({source}).then({LISTED})"), specks), strict=True):
        assert_pixels_of(app, name, image)


def test_what_a_page_has_at_hand_is_answered_at_once(probe, app):
    body = """const blob = await blobOf(given), bitmap = await createImageBitmap(blob);
        const canvas = Object.assign(document.createElement("canvas"), { width: bitmap.width, height: bitmap.height });
        canvas.getContext("2d").drawImage(bitmap, 0, 0);
        const image = imageOf(URL.createObjectURL(blob));
        await image.decode();
        URL.revokeObjectURL(image.src);
        const atOnce = [model.predict(bitmap), model.predict(canvas), model.tracker().update(canvas)];
        return [...atOnce, await model.predict(image)];"""
    assert_points_of(app, ["portraits/cut-out.png"] * 4, probe("build", body, "portraits/cut-out.png"))

    body = """const { data, width, height } = await lmk.decode(await blobOf(given));
        const canvas = Object.assign(document.createElement("canvas"), { width, height });
        const [context, srcObject] = [canvas.getContext("2d"), canvas.captureStream()];
        const video = Object.assign(document.createElement("video"), { muted: true, srcObject });
        // A stream's first frame may be older than the picture, and no other comes unless the canvas is drawn on.
        let found = [];
        video.play();
        for (let frames = 0; !found.length && frames < 3000; frames++, await new Promise(requestAnimationFrame)) {
            context.putImageData(new ImageData(data, width, height), 0, 0);
            if (video.readyState >= 2) found = model.predict(video);
        }
        return [found, model.predict(canvas), model.align(video, found[0].points).crop.width];"""
    (filmed,), (drawn,), width = probe("build", body, "portraits/plain.png")
    assert width == 112 and np.abs(np.subtract(filmed["points"], drawn["points"])).mean() < 0.5


def test_failures_name_their_cause(probe, addresses):
    body = """const deep = await blobOf("portraits/ten-bits.png");
        const vast = new Uint8Array(await deep.arrayBuffer()).fill(1, 16, 24);
        const calls = [
            () => lmk.load("models/face68.safetensors"),
            () => lmk.load("face86"),
            () => model.predict(new File(["text"], "notes.jpg")),
            () => model.predict(deep.slice(0, 5000)),
            () => model.predict(new Blob([vast])),
            () => model.predict(imageOf("absent.png")),
            () => model.predict(imageOf(`${given}portraits/plain.png`)),
            () => model.predict(document.createElement("video")),
        ];
        return Promise.all(calls.map((call) => Promise.resolve().then(call).catch((e) => `${e.code} ${e.message}`)));"""
    causes = [
        "LMK_UNREADABLE models/face68.safetensors: .*answered with a web page for http.*/my/app/models/",
        "LMK_UNREADABLE face86: .*the bundled models are .*face68-fast",
        "LMK_UNREADABLE notes.jpg: cannot read it as an image",
        "LMK_UNREADABLE the image: cannot read it as an image",
        "LMK_OUT_OF_MEMORY .*120 million pixels",
        "LMK_UNREADABLE .*check its src",
        "LMK_UNREADABLE .*CORS",
        "LMK_BAD_ARGUMENT the video has no frame",
    ]
    for cause, message in zip(causes, probe("dev", body, addresses["build"]), strict=True):
        assert re.match(cause, message)
    assert len(probe("dev", "return model.predict(imageOf('portraits/plain.png'))")) == 1


def test_the_demo_page_starts_and_finds_a_face(tab, addresses, app):
    tab.goto(addresses["demo"])
    expect(tab.get_by_role("status")).to_contain_text("Ready")
    tab.locator("#photo-file").set_input_files(app / "public/portraits/turned.webp")
    expect(tab.get_by_role("status")).to_contain_text("Found 1 in turned.webp")
