import hashlib
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import lmk
from lmk.annotations.grouping import Grouping, same_pictures
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from tests.support.specimens import draw, specimens


def saved(data, folder, name="{}.png"):
    folder.mkdir(exist_ok=True)
    paths = [folder / name.format(row) for row in range(len(data))]
    for path, image in zip(paths, data.images, strict=True):
        Image.fromarray(image).save(path)
    return lmk.Annotations(paths, data.points)


def joined(*sets):
    return lmk.Annotations([image for each in sets for image in each.images], torch.cat([each.points for each in sets]))


def video(count, seed=0, background=200):
    rng = np.random.default_rng(seed)
    poses = [(30 + 50 * time / count, 56, 50, 2 * seed + 2 * time / count, False) for time in range(count)]
    images, points = zip(*(draw([pose], rng, background=background) for pose in poses), strict=True)
    return lmk.Annotations(images, np.concatenate(points))


def folds(data, count=6, seed=0):
    grouping, rows = Grouping.of(data.images, data.points), torch.arange(len(data))
    examples = Examples(data.images, torch.zeros(len(data), 4), data.points, rows, None, rows, grouping=grouping)
    return Folds.draw(examples, count, torch.Generator().manual_seed(seed)).numbers


COPIERS = {
    "bytes.png": shutil.copy,
    "poor.jpg": lambda source, target: Image.open(source).convert("RGB").save(target, quality=30),
    "small.webp": lambda source, target: Image.open(source).resize((70, 70)).save(target),
    "large.jpg": lambda source, target: Image.open(source).resize((300, 240)).save(target),
    "mirrored.png": lambda source, target: ImageOps.mirror(Image.open(source)).save(target),
    "turned.png": lambda source, target: Image.open(source).rotate(90).save(target),
    "deep.tif": lambda source, target: Image.fromarray(np.asarray(Image.open(source)) * np.uint16(99)).save(target),
}


@pytest.mark.parametrize("kind", COPIERS)
def test_copies_stay_on_one_side_of_every_split(tmp_path, kind):
    data = saved(specimens(12, 0), tmp_path)
    copies = [tmp_path / f"copy {7 * row % 12} {kind}" for row in range(12)]
    for source, target in zip(data.images, copies, strict=True):
        COPIERS[kind](source, target)
    data = joined(data, lmk.Annotations(copies, data.points + 1))
    assert same_pictures(data.images).tolist() == [*range(12)] * 2
    tested = [data.images.index(image) for image in data.split(0.25)[1].images]
    assert len(tested) == 6 and tested[3:] == [row + 12 for row in tested[:3]]
    assert folds(data)[:12].equal(folds(data)[12:])


def test_a_small_animal_that_has_moved_makes_another_picture():
    arena = np.tile(np.linspace(60, 200, 1024).astype(np.uint8), (1024, 1))
    frames = [arena.copy() for _ in range(3)]
    for frame, x in zip(frames, (500, 510, 500), strict=True):
        frame[300:312, x : x + 12] = 0
    assert same_pictures(frames).tolist() == [0, 1, 0]


def test_one_picture_cannot_be_split():
    data = specimens(1, 0)
    with pytest.raises(lmk.LmkError, match="copies count as one"):
        lmk.Annotations([data.images[0].copy() for _ in range(4)], data.points.expand(4, -1, -1)).split(0.5)


def test_separate_photos_are_drawn_by_the_seed_and_their_names_alone(tmp_path):
    data = saved(specimens(40, 0), tmp_path)
    by_hash = sorted(data.images, key=lambda path: hashlib.sha256(f"3 {path.name}".encode()).digest())
    assert set(data.split(0.2, seed=3)[1].images) == set(by_hash[:8])
    assert folds(data, seed=3).equal(torch.randperm(40, generator=torch.Generator().manual_seed(3)) % 6)


@pytest.mark.parametrize("count", [12, 60])
def test_a_video_is_cut_into_stretches_of_time_whatever_the_order_of_the_rows(tmp_path, count):
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    data = saved(video(count), tmp_path, "img{}.png")[order]
    assert {int(image.stem[3:]) for image in data.split(0.25)[1].images} == set(range(3 * count // 4, count))
    assert folds(data).equal(5 - order // (count // 6))


def test_the_cut_falls_between_two_videos_if_that_is_near(tmp_path):
    data = saved(joined(video(42), video(18, 1, background=20)), tmp_path)
    assert data.split(0.25)[1].images == data.images[42:]


def test_among_photos_a_short_clip_stays_whole_and_a_long_one_gives_its_end(tmp_path):
    photos, clip = saved(specimens(100, 0, free=True), tmp_path / "a"), saved(video(12), tmp_path / "b")
    data = joined(photos, clip, saved(video(40, 1), tmp_path / "c"))
    assert len(folds(data)[100:112].unique()) == 1
    tested = data.split(0.25)[1].images
    assert [image for image in tested if image.parent.name == "c"] == data.images[-10:]
    assert sum(image.parent.name == "b" for image in tested) in (0, 12) and len(tested) >= 35


def test_frames_whose_images_are_absent_are_told_by_their_labels():
    data = lmk.Annotations([f"gone/{row}.png" for row in range(40)], video(40).points)
    assert data.split(0.2)[1].images == data.images[32:]


@pytest.mark.parametrize(
    ("path", "rows", "is_video"),
    [
        ("wings/tps-example.tps", 40, False),
        ("wings/tps-example.tps", 30, False),
        ("ceph/train", 150, False),
        ("trilobites/train.tps", 102, False),
        ("mouse/test", 23, True),
        ("flies/CollectedData_test.csv", 40, True),
        ("bioid", 300, True),
    ],
)
def test_the_public_sets(data_root, path, rows, is_video):
    data = lmk.read_annotations(data_root / path)[:rows]
    grouping = Grouping.of(data.images, data.points)
    assert (grouping.times >= 0).tolist() == [is_video] * rows and grouping.count == len(set(data.images))
