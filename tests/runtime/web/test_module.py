"""The JavaScript module in Node, against the native library and lmk's tensor ops."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lmk
import lmk_runtime
from lmk_runtime.images import to_array
from tests.runtime.web.sites import MANUAL
from tests.support.random_models import file_of, random_model

HERE = Path(__file__).parent
PIXELS = 0.06  # the most by which two ways in may differ
BOXES = [[165, 110, 360, 320], [150.3, 130.1, 372.9, 331.7]]

PRELUDE = """
import { readFileSync } from "node:fs";
const { module, file, sizes, given } = JSON.parse(readFileSync(0));
const model = await (await import(module)).load(file);
const images = sizes.map(([height, width, channels], row) => {
  return { data: readFileSync(`${row}.raw`), width, height, channels };
});
"""


@pytest.fixture
def run(node, dist, tmp_path):
    def run(model, images, expression, given=None):
        """The expression sees ``model``, ``images`` and ``given``."""
        for row, image in enumerate(images):
            (tmp_path / f"{row}.raw").write_bytes(image.tobytes())
        sizes = [np.atleast_3d(image).shape for image in images]
        request = {"module": (dist / "lmk.js").as_uri(), "file": str(dist / model), "sizes": sizes, "given": given}
        command = node, "--input-type=module", "--eval", f"{PRELUDE}console.log(JSON.stringify({expression}))"
        return json.loads(subprocess.check_output(command, input=json.dumps(request).encode(), cwd=tmp_path))

    return run


def rgba(image):
    return np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])


def group(portrait):
    small = np.asarray(Image.fromarray(portrait).reduce(3).rotate(12))
    picture = np.hstack([portrait[:400, :500], np.zeros((400, small.shape[1], 3), np.uint8)])
    picture[100:300, 500:] = small
    return picture


def assert_same(instances, expected):
    assert len(instances) == len(expected.points)
    fields = [("points", expected.points, PIXELS), ("box", expected.boxes, PIXELS), ("score", expected.scores, 0.005)]
    for name, values, tolerance in [*fields, ("expectedErrors", expected.expected_errors, PIXELS)]:
        found = np.array([instance[name] for instance in instances], float)  # JSON's null was NaN
        np.testing.assert_allclose(found.reshape(values.shape), values, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("name", ["face68-fast", "face68"])
def test_the_bundled_models_agree_with_the_native_library_and_the_tensor_ops(run, portrait, name, monkeypatch):
    picture = group(portrait)
    expression = "[model.predict(images[0], { boxes: given }), model.predict(images[1])]"
    in_boxes, searched = run(f"{name}.safetensors", [rgba(portrait), rgba(picture)], expression, BOXES)
    assert [instance["box"] for instance in in_boxes] == BOXES and len(searched) == 2
    monkeypatch.setenv("LMK_KERNELS", "torch")
    for model in lmk_runtime.load(name), lmk.load(name, "cpu"):
        assert_same(in_boxes, model.predict(portrait, BOXES)[0])
        assert_same(searched, model.predict(picture)[0])


def test_raw_pixels_are_laid_on_white_unless_their_alpha_is_padding(run, portrait):
    cut_out, padded = rgba(portrait), rgba(portrait) * np.uint8([1, 1, 1, 0])
    cut_out[:, :190] = cut_out[300:] = 0
    cut_out[:200, 300:, 3] = 100
    expression = "images.map((image) => model.predict(image, { boxes: given }))"
    found, model = run("face68-open.safetensors", [cut_out, padded], expression, BOXES), lmk_runtime.load("face68-open")
    on_white, ignored, whole = (model.predict(each, BOXES)[0] for each in (cut_out, cut_out[..., :3], portrait))
    gap = np.abs(np.array([each["points"] for each in found[0]]) - on_white.points).mean()
    assert gap < 0.05 and np.abs(ignored.points - on_white.points).mean() > 0.3
    assert_same(found[1], whole)


def test_a_curve_is_named_and_spaced_as_in_the_native_library(run, portrait, tmp_path):
    document, tensors = random_model(0, "projected")
    document["scheme"]["curves"] = [["rim", [3, 4, 5, 6], 1, None]]
    (file := tmp_path / "model.safetensors").write_bytes(file_of(document, tensors))
    found, curves = run(file, [portrait], "[model.predict(images[0], { boxes: given }), model.scheme.curves]", BOXES)
    assert curves == [{"name": "rim", "points": [3, 4, 5, 6], "start": 1, "end": None}]
    assert_same(found, lmk_runtime.load(file).predict(portrait, BOXES)[0])


@pytest.mark.parametrize("name", ["face68-fast", "face68"])
def test_real_faces_agree_with_the_native_library(run, data_root, name):
    files = sorted((data_root / "300w/ibug").glob("*.jpg"))[::9]
    images = [np.asarray(Image.open(file).convert("RGB")) for file in files]
    found = run(f"{name}.safetensors", images, "images.map((image) => model.predict(image))")
    assert sum(map(len, found)) >= 10
    for instances, expected in zip(found, lmk_runtime.load(name).predict(images), strict=True):
        assert_same(instances, expected)


def test_a_box_that_leaves_the_image_agrees_with_the_native_library(run, portrait):
    box = [-60, 400, 200, 700]
    found = run("face68-fast.safetensors", [rgba(portrait)], "model.predict(images[0], { boxes: given })", box)
    assert_same(found, lmk_runtime.load("face68-fast").predict(portrait, box)[0])


def test_the_search_options(run, portrait):
    picture, model = group(portrait), lmk_runtime.load("face68-fast")
    options = [{"minSize": 150}, {"maxCount": 1}, {"threshold": 0}]
    found = run("face68-fast.safetensors", [picture], "given.map((each) => model.predict(images[0], each))", options)
    assert len(found[0]) == len(found[1]) == 1 and len(found[2]) >= 2
    for instances, each in zip(found, [{"min_size": 150}, {"max_count": 1}, {"threshold": 0}], strict=True):
        assert_same(instances, model.predict(picture, **each)[0])


def test_a_crowd_is_found_whole(run, portrait):
    crowd = np.tile(np.asarray(Image.fromarray(portrait[50:380, 120:410]).convert("L").reduce(5)), (16, 17))
    found = run("face68-fast.safetensors", [crowd], "model.predict(images[0])")
    assert len(found) == 16 * 17
    assert_same(found, lmk_runtime.load("face68-fast").predict(crowd)[0])


@pytest.mark.parametrize("name", ["v1-linear", "v1-sparse", "v1-interpolated", "v1-likeness", "v1-doubt"])
def test_stored_models_predict_what_they_did(run, own_models, name):
    expected = json.loads((own_models / "predictions.json").read_text())
    image = np.asarray(Image.open(own_models / "face.png"))
    expression = "model.predict(images[0], { boxes: given })"
    (found,) = run(own_models / f"{name}.safetensors", [image], expression, expected["box"])
    np.testing.assert_allclose(found["points"], expected[name], atol=PIXELS)
    errors = np.array(found["expectedErrors"], float)
    np.testing.assert_allclose(errors, expected.get(f"{name} errors", np.nan), atol=PIXELS)


def test_a_model_of_whole_images_needs_no_boxes(run, own_models):
    file, image = own_models / "whole-image.safetensors", np.asarray(Image.open(own_models / "face.png"))[25:99, 26:100]
    needs_boxes, found = run(file, [image], "[model.needsBoxes, model.predict(images[0])]")
    assert not needs_boxes and found[0]["box"] == [-0.5, -0.5, 73.5, 73.5]
    assert_same(found, lmk_runtime.load(file).predict(image)[0])


def test_the_tracker(run, portrait):
    frames = [np.roll(group(portrait), 3 * step, 1) for step in range(5)]
    frames[0][:, 500:] = 0  # the second face comes later, and is found by the third frame's search
    boxes = [None, None, None, [BOXES[0]], None]
    expression = """((tracker) => images.map((frame, at) => tracker.update(frame, { time: at / 10, boxes: given[at] })))
        (model.tracker({ smoothing: 5, searchEvery: 2 }))"""
    found = run("face68-fast.safetensors", frames, expression, boxes)
    assert [[instance["id"] for instance in instances] for instances in found] == [[0], [0], [0, 1], [0], [0, 1]]
    tracker = lmk_runtime.Tracker(lmk_runtime.load("face68-fast"), smoothing=5, search_every=2)
    for at, instances in enumerate(found):
        assert_same(instances, tracker.update(frames[at], boxes[at], time=at / 10))


@pytest.mark.parametrize("scored", [True, False])
def test_a_tracked_box_ends_in_an_empty_picture_or_stays_bounded(run, model, own_models, new_faces, tmp_path, scored):
    """An old linear model has no score, so only the limit on its size ends its track."""
    file = own_models / "v1-linear.safetensors"
    image = np.asarray(Image.open(own_models / "face.png"))
    box = json.loads((own_models / "predictions.json").read_text())["box"]
    if scored:
        model.save(file := tmp_path / "model.safetensors")
        image, box = to_array(new_faces.images[0]), new_faces.boxes[0].tolist()
    fading = [np.uint8(np.linspace(0, 1, 8)[7 - step] * (image - 128.0) + 128) for step in range(8)]  # and so no cut
    noise = np.random.default_rng(0).integers(120, 136, image.shape, np.uint8)
    expression = """[model.needsBoxes, ...images.slice(-2).map((empty) => ((tracker) => [
        tracker.update(images[0], { boxes: given }),
        ...[...images.slice(1, -2), ...Array(150).fill(empty)].map((frame) => tracker.update(frame)),
    ])(model.tracker()))]"""
    needs_boxes, *videos = run(file, [*fading, noise], expression, box)
    assert needs_boxes
    for frames in videos:
        assert len(frames[0]) == len(frames[1]) == 1 and not (scored and any(frames[9:]))
        x0, y0, x1, y1 = np.array([each["box"] for frame in frames for each in frame]).T
        assert np.sqrt((x1 - x0) * (y1 - y0)).max() <= 1.5 * max(image.shape)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGBA", {}),
        ("L", {"size": 150, "template": "dlib"}),
        ("RGB", {"size": 40, "template": [[12, 14], [28, 14], [20, 22], [14, 30], [26, 30]]}),
    ],
)
def test_alignment(run, portrait, mode, options):
    image = np.asarray(Image.fromarray(portrait).convert(mode))
    points = lmk_runtime.load("face68-fast").predict(portrait)[0].points[0]
    expression = "[model.align(images[0], ...given)].map((each) => ({ ...each, data: [...each.crop.data] }))"
    (found,) = run("face68-fast.safetensors", [image], expression, [points.tolist(), options])
    expected = lmk_runtime.align(image, points, **options)
    crop = np.reshape(found["data"], (found["crop"]["height"], found["crop"]["width"], 4)).transpose(2, 0, 1)
    assert np.abs(crop[:3] - expected.crops[0]).max() <= 1 and (crop[3] == 255).all()
    np.testing.assert_allclose(found["transform"], expected.transforms[0], atol=1e-3)
    np.testing.assert_allclose(found["points"], expected.points[0], atol=PIXELS)


def test_the_face_calls(run, portrait):
    points = lmk_runtime.load("face68-fast").predict(group(portrait))[0].points[[0, 1, 1, 1]]
    points[2, 37:39] = points[3] = np.nan
    expression = """given.map((face) => face.map((point) => point.map((value) => value ?? NaN)))
        .map((face) => [model.headPose(face), model.eyeOpenness(face), model.fivePoints(face)])"""
    found = run("face68-fast.safetensors", [], expression, np.where(np.isnan(points), None, points).tolist())
    calls = lmk_runtime.head_pose, lmk_runtime.eye_openness, lmk_runtime.five_points
    for call, results in zip(calls, zip(*found, strict=True), strict=True):
        np.testing.assert_allclose(np.array(results, float), call(points), atol=1e-3)


def test_blend_shapes_and_triangles(run, portrait):
    expression = """await import(module).then(({ BLENDSHAPES }) => {
        const [{ points, depths }] = model.predict(images[0]);
        let refusal;
        try { model.blendshapes(points, null); } catch (error) { refusal = error.message; }
        return [BLENDSHAPES, points, depths, model.blendshapes(points, depths), model.faceTriangles(), refusal];
    })"""
    names, points, depths, values, triangles, refusal = run("face478.safetensors", [portrait], expression)
    assert names == list(lmk.BLENDSHAPES) and triangles == lmk.face_triangles().tolist() and "0 depths" in refusal
    np.testing.assert_allclose(values, lmk_runtime.blendshapes(points, depths), atol=1e-5)


def test_sources_errors_and_memory(node, dist, own_models, portrait, tmp_path):
    (tmp_path / "portrait.raw").write_bytes(rgba(portrait[::2, ::2]).tobytes())
    places = {"DIST": str(dist), "OWN_MODELS": str(own_models)}
    subprocess.run([node, "--expose-gc", HERE / "module.test.mjs"], env=os.environ | places, cwd=tmp_path, check=True)


def test_the_manual_s_examples(run, portrait):
    """All but the program for Node, which needs an image decoder from npm."""
    examples = re.findall(r"```js\n(?!import)(.*?)```", MANUAL.read_text("utf-8"), re.S)
    results = "[face.points.length, largeFaces.length, tracked.id, crop.data.length]"
    found = run(
        "face68-fast.safetensors", [portrait], f"((image) => {{{''.join(examples)}return {results}}})(images[0])"
    )
    assert found == [68, 1, 0, 4 * 112 * 112]


def test_a_tracked_mesh_and_its_measures_are_pythons(run, portrait):
    expression = """(() => {
        const [{ points, depths, visibility }] = model.tracker().update(images[0]);
        const measures = [model.headPose(points), model.eyeOpenness(points, visibility), model.fivePoints(points)];
        return [model.hasDepths, points, depths, visibility, measures];
    })()"""
    has_depths, points, depths, visibility, measures = run("face478.safetensors", [portrait], expression)
    (found,) = lmk_runtime.load("face478").predict(portrait)
    assert has_depths
    np.testing.assert_allclose(np.c_[points, depths], np.c_[found.points[0], found.depths[0]], atol=0.1)
    expected = (
        lmk_runtime.head_pose(points),
        lmk_runtime.eye_openness(points, visibility),
        lmk_runtime.five_points(points),
    )
    for ours, theirs in zip(measures, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
