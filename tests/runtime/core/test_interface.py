"""What lmk.h promises to a C program."""

import os
import re
import subprocess
import threading
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest
from PIL import Image

import lmk
import lmk_runtime
from lmk_runtime import core
from lmk_runtime.core import Status
from lmk_runtime.paths import find_model
from runtime import build_core
from tests.support.random_models import file_of, random_model
from tests.support.samples import ROOT

BOX = np.float32([55, 35, 120, 105])


def loaded(content, cpu=0):
    handle, error = c_void_p(), core.ErrorBuffer()
    status = core.library().lmk_model_load(content, len(content), cpu, byref(handle), error)
    core.free_when_unused(handle, core.library().lmk_model_free)
    return Status(status), handle


def changed(path, value, locator=(2, 2)):
    """A file with one value of its document replaced, or one tensor."""
    document, tensors = random_model(0, "neural", 5, "likeness", locator)
    if path in tensors:
        return file_of(document, tensors | {path: np.ascontiguousarray(value(tensors[path]))})
    *parents, key = path.split("/")
    place = document
    for parent in parents:
        place = place[int(parent) if parent.isdigit() else parent]
    place[key] = value
    return file_of(document, tensors)


@pytest.mark.parametrize(
    ("path", "value", "status"),
    [
        ("origin/what comes later", [{"é\n": 1e-300}], Status.OK),
        ("format_version", 4, Status.NEWER_VERSION),
        ("parts/1/type", "method", Status.UNSUPPORTED),
        ("parts/0/type", "pose_search", Status.UNSUPPORTED),
        ("parts/1/stages/1/head", "mine", Status.UNSUPPORTED),
        ("parts/1/stages/0/descriptor", "mine", Status.UNSUPPORTED),
        ("format_version", 0, Status.DAMAGED),
        ("checksum", 1, Status.DAMAGED),
        ("scheme/names", ["one"], Status.DAMAGED),
        ("parts/1/crop/size", 48, Status.DAMAGED),
        ("parts/1/stages/0/level", 5, Status.DAMAGED),
        ("parts/1/restarts", 9, Status.DAMAGED),
        ("parts/0/levels", [2, 3], Status.DAMAGED),
        ("parts/0/window", 24, Status.DAMAGED),
        ("cascade.mean", lambda mean: mean.astype(np.float64), Status.DAMAGED),
        ("cascade.stages.0.head.sampling_points", lambda points: points[::-1], Status.DAMAGED),
        ("cascade.stages.0.head.sampling_points", lambda points: points + 3, Status.DAMAGED),
        ("cascade.stages.1.head.wide.codes", lambda codes: codes[1:], Status.DAMAGED),
        ("cascade.confidence_head.nearest", lambda nearest: nearest + 3, Status.DAMAGED),
        ("boosted.detectors.features", lambda corners: corners + 20, Status.DAMAGED),
    ],
)
def test_a_status_tells_what_is_wrong_with_a_file(path, value, status):
    found, handle = loaded(changed(path, value))
    assert (found, bool(handle)) == (status, status == Status.OK)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("format_version", 1),
        ("parts/0/proposal", [4, 1]),
        ("parts/0/proposal", [4]),
        ("parts/0/refinement", [7, 1, 2]),
        ("parts/0/refinement", [8, 0, 2]),
        ("convolutional.thresholds", lambda thresholds: thresholds[:2]),
        ("convolutional.proposal.layers.0.codes", lambda codes: codes[:8]),
        ("convolutional.proposal.layers.1.codes", lambda codes: codes[..., 1:]),
        ("convolutional.refinement.layers.2.scale", lambda scale: scale[1:]),
        ("convolutional.refinement.weight", lambda weight: weight[:4]),
    ],
)
def test_both_readers_refuse_a_convolutional_locator_that_does_not_fit_together(path, value, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(content := changed(path, value, "convolutional"))
    assert loaded(content)[0] == Status.DAMAGED
    with pytest.raises(lmk.LmkError, match="damaged"):
        lmk.load(tmp_path, "cpu")


@pytest.mark.parametrize("name", ["face68-fast", "face68"])
def test_every_instruction_set_of_this_processor_gives_the_same_bits(name, photo):
    content, results = find_model(name).read_bytes(), {}
    for status, handle in (loaded(content, cpu) for cpu in range(4)):
        assert status in (Status.OK, Status.BAD_ARGUMENT)
        if status == Status.OK:
            out, count = core.Buffers(1, 68), c_size_t()
            core.library().lmk_detect(handle, core.view(photo)[0], None, out.results(), 1, byref(count), None)
            assert count.value == 1
            results[core.library().lmk_model_cpu(handle)] = (
                out.found.points.tobytes() + out.found.expected_errors.tobytes()
            )
    assert {b"sse2", b"neon"} & set(results)
    assert len(set(results.values())) == 1
    assert loaded(content, 4)[0] == Status.BAD_ARGUMENT


def test_starts_alone_give_points_and_the_boxes_that_frame_them(photo):
    _, handle = loaded(find_model("face68").read_bytes())
    (upright,) = lmk_runtime.load("face68").predict(photo)
    turned = np.float32([[0, -1], [1, 0]])  # as numpy.rot90 turns
    expected, out = upright.points @ turned + np.float32([0, photo.shape[1] - 1]), core.Buffers(1, 68)
    image, starts = core.view(np.rot90(photo)), (expected + 3).tobytes()
    assert core.library().lmk_predict(handle, image[0], 1, None, None, starts, 1, out.results(), None) == Status.OK
    assert np.abs(out.found.points - expected).mean() < 0.3
    np.testing.assert_allclose(
        out.found.boxes[0, 2:] - out.found.boxes[0, :2], upright.boxes[0, 2:] - upright.boxes[0, :2], atol=2
    )


def test_a_bad_box_gives_nan_and_a_bad_index_a_status(photo):
    _, handle = loaded(find_model("face68-fast").read_bytes())
    boxes, out = np.float32([BOX[::-1], BOX, [0, 0, np.inf, 9], BOX * np.nan, BOX]), core.Buffers(5, 68)

    def predict(index):
        arguments = np.int32(index).tobytes(), boxes.tobytes(), None, 5, out.results(), None
        return core.library().lmk_predict(handle, core.view(photo)[0], 1, *arguments)

    assert predict([0, 0, 0, 0, 1]) == predict([-1, 0, 0, 0, 0]) == Status.BAD_ARGUMENT
    assert predict([0] * 5) == Status.OK
    assert np.isnan(out.found.points[[0, 2, 3]]).all() and np.isnan(out.found.scores[[0, 2, 3]]).all()
    np.testing.assert_array_equal(
        out.found.points[[1, 4]], lmk_runtime.load("face68-fast").predict(photo, [BOX, BOX])[0].points
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_predicts_though_it_was_forked_amid_other_threads_calls(photo):
    model, stop = lmk_runtime.load("face68-fast"), threading.Event()
    expected = model.predict(photo)[0].points

    def keep_busy():
        while not stop.is_set():
            model.predict(photo, [BOX] * 50)

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for _ in range(3):
            if (child := os.fork()) == 0:
                try:
                    os._exit(0 if np.array_equal(model.predict(photo)[0].points, expected) else 1)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()


@pytest.mark.skipif(os.name != "posix", reason="the manual's commands are for a POSIX shell")
def test_the_example_is_built_and_run_as_the_manual_says(photo, tmp_path):
    manual = (ROOT / "docs/how-to/use-from-c.md").read_text(encoding="utf-8")
    (commands,) = (block for block in re.findall(r"```sh\n(.*?)```", manual, re.S) if "find_landmarks" in block)
    (tmp_path / "runtime").symlink_to(ROOT / "runtime")
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / core.LIBRARY.name).symlink_to(core.LIBRARY)
    Image.fromarray(photo).save(tmp_path / "photo.ppm")
    compiler = " ".join(f"'{word}'" for word in build_core.compiler())
    script = f'set -e; cc() {{ {compiler} -Wall -Wextra -Werror -pedantic -std=c99 "$@"; }}\n{commands}'
    printed = subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    (expected,) = lmk_runtime.load("face68").predict(photo)
    rows = np.hstack([expected.boxes, expected.scores[:, None], expected.points.reshape(1, -1)])
    np.testing.assert_allclose(np.loadtxt(printed.splitlines(), ndmin=2), rows, atol=0.006)
