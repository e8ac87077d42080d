"""SLEAP's ``.slp``, through sleap-io. Its coordinates are lmk's."""

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from lmk.annotations.formats.instances import Header, Instances
from lmk.annotations.formats.records import Details, LabelFile, Record
from lmk.annotations.formats.tracks import recordings, require_package
from lmk.errors import LmkError
from lmk.io.backups import Backups
from lmk.io.files import drafted
from lmk.io.video import is_video
from lmk.io.video.stills import cached_pictures, cached_stills
from lmk.scheme import Scheme
from lmk_runtime.images import SUFFIXES


def read(path: Path, folder: Path | None) -> LabelFile:
    """A video's labelled frames become image files in the user's cache. ``folder`` holds the videos, if it is given."""
    require_package(path)
    import sleap_io

    try:  # with its videos unopened, since a file may name any address for one
        project = sleap_io.load_slp(os.path.abspath(path), open_videos=False)
    except Exception as error:  # whatever HDF5, JSON or NumPy make of a damaged file
        raise LmkError(f"{path}: not a SLEAP file, or a damaged one ({error}); save it again") from error
    labels, by_video = LabelFile(path), defaultdict[int, list[Any]](list)
    for frame in project.labeled_frames:
        if frame.instances:
            by_video[id(frame.video)].append(frame)
    for skeleton in {id(each.skeleton): each.skeleton for each in project.instances}.values():
        names = labels.names = list(dict.fromkeys([*(labels.names or ()), *skeleton.node_names]))
        labels.outlines += [list(map(names.index, edge)) for edge in skeleton.edge_names]
        pairs = [sorted(map(names.index, pair)) for pair in skeleton.symmetry_names]
        labels.mirror_pairs = list(dict.fromkeys([*labels.mirror_pairs, *((one, other) for one, other in pairs)]))
    for frames in by_video.values():
        frames.sort(key=lambda frame: frame.frame_idx)
        video, images = _images(frames[0].video, [int(frame.frame_idx) for frame in frames], labels, folder)
        for frame, image in zip(frames, images, strict=True):
            place, moment = f"{path}, frame {frame.frame_idx}", (video, int(frame.frame_idx)) if video else None
            corrected = frame.has_user_instances  # the predictions that a person's instances replace stay in the file
            for each in [*frame.user_instances, *frame.unused_predictions] if corrected else frame.instances:
                points = dict(zip(each.skeleton.node_names, map(tuple, each.numpy().tolist()), strict=True))
                name = None if each.track is None else each.track.name or None
                by_model = isinstance(each, sleap_io.PredictedInstance)
                details = Details(model_placed=by_model, individual=name, video_frame=moment)
                labels.records.append(Record(place, image, points, details=details))
    return labels


def _images(video: Any, numbers: list[int], labels: LabelFile, folder: Path | None) -> tuple[Path | None, list[str]]:
    """The video's file, and an image's name for each of these frames."""
    if isinstance(video.filename, list):
        return None, [video.filename[number] for number in numbers]
    written = PurePosixPath(video.filename.replace("\\", "/"))
    if written.suffix.lower() in SUFFIXES and not any(numbers):
        return None, [video.filename] * len(numbers)
    near = [each for each in (folder, labels.source.parent) if each]
    places = [
        near[-1] / written,
        *(each / inner / written.name for each in near for inner in ("", "videos", "../videos")),
    ]
    if (file := next(filter(os.path.isfile, places), None)) is None:
        labels.notes.append(f"{labels.source}: its video {written} is not found; put it beside this file")
        return Path(written), [f"{written.stem}/img{number:06}.png" for number in numbers]
    file = Path(os.path.abspath(file))
    if is_video(file) and "crop" not in video.backend_metadata:
        return file, list(map(str, cached_stills(file, numbers)))

    def pixels(number: int) -> np.ndarray:
        try:
            if not video.is_open:
                video.open(str(file))
            return video[number]
        except Exception as error:
            raise LmkError(f"{file}: cannot read its frame {number} ({error}); export the labels again") from error

    part = f"{video.backend_metadata.get('dataset')} {video.backend_metadata.get('crop')}"
    return None, list(map(str, cached_pictures(file, part, numbers, pixels)))


def write(images: Iterable[Instances], header: Header, path: Path, backups: Backups) -> None:
    import sleap_io

    scheme, videos, frames, tracks = header.scheme, [], [], dict[str, Any]()
    skeleton = sleap_io.Skeleton(list(scheme.names), name="skeleton")
    skeleton.add_edges([(scheme.names[one], scheme.names[other]) for one, other in edges_of(scheme)])
    skeleton.add_symmetries([(scheme.names[one], scheme.names[other]) for one, other in scheme.mirror_pairs])
    for recording in recordings(images, header):
        files = [Path(os.path.abspath(each or "")).as_posix() for each in recording.photos or [recording.video]]
        videos.append(sleap_io.Video(files if recording.photos else files[0], open_backend=bool(recording.photos)))
        instances: dict[int, list[Any]] = {number: [] for number in recording.times}
        for row in recording.rows:
            if row.track and row.track not in tracks:
                tracks[row.track] = sleap_io.Track(row.track)
            track, xy = tracks.get(row.track or ""), row.points[:, :2]
            if row.by_model:
                made = sleap_io.PredictedInstance.from_numpy(xy, skeleton, row.points[:, 2], row.score, track)
            else:
                made = sleap_io.Instance.from_numpy(xy, skeleton, track)
            instances[row.frame].append(made)
        frames += [sleap_io.LabeledFrame(videos[-1], number, each) for number, each in instances.items()]
    with drafted(path, backups.before_replacing) as draft:
        sleap_io.save_slp(sleap_io.Labels(frames, videos, [skeleton], list(tracks.values())), str(draft), verbose=False)


def edges_of(scheme: Scheme) -> list[tuple[int, int]]:
    return list(dict.fromkeys(edge for line in scheme.outlines for edge in pairwise(line)))
