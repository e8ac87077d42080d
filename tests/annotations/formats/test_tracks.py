"""SLEAP's, NWB's and DeepLabCut's files, against sleap-io, movement and pandas."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lmk
from lmk.annotations.formats.instances import Header, Instances
from lmk.annotations.formats.records import Details
from lmk.annotations.formats.writers import write_instances
from lmk.annotations.mirror_names import pairs_by_name
from lmk.io.images import to_tensor
from tests.support.video_files import write_video

sio, pandas, h5py = (pytest.importorskip(name) for name in ("sleap_io", "pandas", "h5py"))
pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = ["head", "wingL", "wingR"]
POINTS = np.random.default_rng(0).uniform(2, 28, (4, 2, 3, 2)).astype(np.float32)  # frames, animals
VISIBILITY = np.random.default_rng(1).uniform(0.1, 1, (4, 2, 3)).astype(np.float32)
PRESENT = np.array([[1, 1], [0, 1], [0, 0], [1, 1]], bool)


def write_tracks(path, named=None, animals=2):
    def frame(number):
        rows = np.flatnonzero(PRESENT[number, :animals])
        details = [Details(individual=["female", "male"][row]) for row in rows]
        more = {"ids": rows, "frame": number, "time": number / 25, "visibility": VISIBILITY[number, rows]}
        return Instances(path.with_name("clip.mp4"), (32, 32), POINTS[number, rows], None, details, [], **more)

    scheme = lmk.Scheme(NAMES, outlines=[(1, 0, 2)], mirror_pairs=[(1, 2)])
    header = Header(scheme, path.parent, False, predicted=True, video=True, individuals=True)
    write_instances(map(frame, range(4)), header, path, named)
    return path


def assert_is_animal(poses, animal):
    """movement's arrays are (time, space, keypoint, individual)."""
    expected = np.concatenate([POINTS, VISIBILITY[..., None]], 3)[:, animal]
    expected[~PRESENT[:, animal]] = np.nan
    poses = poses.sel({poses.position.dims[2]: NAMES})
    column = min(animal, poses.position.shape[3] - 1)
    np.testing.assert_allclose(poses.position.values[..., column].transpose(0, 2, 1), expected[..., :2], 1e-6)
    np.testing.assert_allclose(poses.confidence.values[..., column], expected[..., 2], 1e-6)


@pytest.mark.parametrize("name", ["tracks.slp", "tracks.h5", "tracks.csv"])
def test_movement_loads_named_tracks_with_their_gaps_and_likelihoods(tmp_path, name):
    load = pytest.importorskip("movement.io.load_poses")
    path = write_tracks(tmp_path / name, "deeplabcut" if name.endswith("csv") else None)
    poses = (load.from_sleap_file if name.endswith("slp") else load.from_dlc_file)(path)
    assert list(poses[poses.position.dims[3]].values) == ["female", "male"]
    for animal in range(2):
        assert_is_animal(poses, animal)


def test_nwb_loads_in_movement_and_in_sleap_io(tmp_path):
    load = pytest.importorskip("movement.io.load_poses")
    path = write_tracks(tmp_path / "two.nwb")
    for animal, name in enumerate(["female", "male"]):
        assert_is_animal(poses := load.from_nwb_file(path, pose_estimation_key=name), animal)
        assert poses.fps == 25
    assert_is_animal(load.from_nwb_file(write_tracks(tmp_path / "one.nwb", animals=1)), 0)
    labels = sio.load_file(path)
    assert len(labels.tracks) == 2 and labels.skeleton.node_names == NAMES
    np.testing.assert_allclose([each.numpy() for each in labels.instances], POINTS[PRESENT])


def test_sleap_io_finds_the_skeleton_and_that_the_points_are_predictions(tmp_path):
    labels = sio.load_slp(write_tracks(tmp_path / "tracks.slp"), open_videos=False)
    assert labels.skeleton.edge_inds == [(1, 0), (0, 2)] and labels.skeleton.symmetry_inds == [(1, 2)]
    assert Path(labels.video.filename) == tmp_path / "clip.mp4"
    assert all(isinstance(each, sio.PredictedInstance) for each in labels.instances)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Frame n has the grey 40 n."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_video(tmp_path / "clip.mp4", [np.full((32, 32, 3), 40 * number, np.uint8) for number in range(5)], "libx264")
    skeleton, tracks = sio.Skeleton([*NAMES], [("head", "wingL")]), [sio.Track("female"), sio.Track("male")]
    video, frames = sio.Video(str(tmp_path / "clip.mp4")), []
    for number in 3, 1:
        instances = [
            sio.Instance.from_numpy(*each) for each in zip(POINTS[number], [skeleton] * 2, tracks, strict=True)
        ]
        frames.append(sio.LabeledFrame(video, number, instances))
    frames[0].instances[0]["wingR"]["visible"] = False
    guess = sio.PredictedInstance.from_numpy(POINTS[1, 0] + 1, skeleton, track=tracks[0])
    frames[1].instances[0].from_predicted = guess
    frames[1].instances.append(guess)
    return sio.Labels(frames)


@pytest.mark.parametrize("embedded", [False, True])
def test_it_reads_a_project_with_the_right_frames_of_its_video(tmp_path, project, embedded):
    if not embedded:
        project.video.replace_filename("D:\\lab\\clip.mp4", open=False)
    sio.save_slp(project, str(tmp_path / "labels.slp"), embed=embedded, verbose=False)
    if embedded:
        (tmp_path / "clip.mp4").unlink()
    data, expected = lmk.read_annotations(tmp_path / "labels.slp"), POINTS[[1, 3]].reshape(4, 3, 2)
    expected[2, 2] = np.nan
    np.testing.assert_allclose(data.points, expected)
    np.testing.assert_allclose([to_tensor(each).float().mean() for each in data.images], [40, 40, 120, 120], atol=3)
    assert [each.individual for each in data.details] == ["female", "male"] * 2
    assert data.scheme.outlines == ((0, 1),) and data.scheme.mirror_pairs == ((1, 2),)


@pytest.mark.parametrize("suffix", [".slp", ".h5", ".csv", ".json"])
def test_names_and_points_survive_conversion(tmp_path, project, suffix):
    sio.save_slp(project, str(tmp_path / "labels.slp"))
    data = lmk.read_annotations(tmp_path / "labels.slp")
    lmk.write_annotations(data, tmp_path / f"copy{suffix}")
    again = lmk.read_annotations(tmp_path / f"copy{suffix}")
    np.testing.assert_allclose(again.points, data.points, 1e-6)
    assert [each.resolve() for each in again.images] == data.images
    assert [(each.individual, each.by_model) for each in again.details] == [("female", False), ("male", False)] * 2


def test_a_missing_video_is_named(tmp_path, project):
    sio.save_slp(project, str(tmp_path / "labels.slp"))
    (tmp_path / "clip.mp4").unlink()
    with pytest.warns(UserWarning, match="clip.mp4 is not found"):
        lmk.read_annotations(tmp_path / "labels.slp")


def deeplabcut_project(folder, layout):
    (video := folder / "labeled-data" / "clip").mkdir(parents=True)
    rows = [("labeled-data", "clip", f"img{number}.png") for number in range(4)]
    for row in rows:
        Image.new("L", (32, 32)).save(folder.joinpath(*row))
    levels = {"scorer": ["me"], "individuals": ["zoë", "al"], "bodyparts": NAMES, "coords": ["x", "y"]}
    columns = pandas.MultiIndex.from_product(levels.values(), names=levels)
    index = pandas.MultiIndex.from_tuples(rows) if layout == "fixed" else list(map("\\".join, rows))
    table = pandas.DataFrame(POINTS.reshape(4, -1).astype(float), index, columns)
    table.to_hdf(path := video / "CollectedData_me.h5", key="df_with_missing", format=layout)
    return path


@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_it_reads_both_of_deeplabcuts_layouts(tmp_path, layout):
    for source in deeplabcut_project(tmp_path, layout), tmp_path:
        data = lmk.read_annotations(source)
        np.testing.assert_allclose(data.points, POINTS.reshape(8, 3, 2))
        assert [each.individual for each in data.details] == ["zoë", "al"] * 4
        assert all(each.is_file() for each in data.images)


def test_a_pickled_object_in_a_table_is_refused(tmp_path):
    with h5py.File(path := deeplabcut_project(tmp_path, "table"), "r+") as file:
        file["df_with_missing"].attrs["non_index_axes"] = np.bytes_(pickle.dumps(Path("x"), 0))
    with pytest.raises(lmk.LmkError, match="holds a Python object"):
        lmk.read_annotations(path)


@pytest.mark.parametrize("name", ["labels.slp", "labels.h5"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(write_tracks(tmp_path / "whole.slp").read_bytes()[:3000])
    with pytest.raises(lmk.LmkError, match=f"{name}.*damaged"):
        lmk.read_annotations(tmp_path / name)


@pytest.mark.parametrize(
    "pair",
    [
        "leftear rightear",
        "ear_l ear_r",
        "L_eye R_eye",
        "LEar REar",
        "forelegL4 forelegR4",
        "Ear.Left ear.right",
        "LF RF",
    ],
)
def test_left_and_right_are_paired_by_their_names(pair):
    assert pairs_by_name(["Lip", "upright", *pair.split()[::-1], "tail"]) == [(3, 2)]
