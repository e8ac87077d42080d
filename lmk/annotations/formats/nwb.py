"""Neurodata Without Borders, with the ndx-pose extension. Every track has a sample in every frame, NaN if absent."""

import os
import uuid
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from lmk.annotations.formats.instances import Header, Instances
from lmk.annotations.formats.sleap import edges_of
from lmk.annotations.formats.tracks import recordings
from lmk.errors import require
from lmk.io.backups import Backups
from lmk.io.files import drafted

_FRAME = "Pixels from the top left. (0, 0) is the centre of the first pixel."
_CONFIDENCE = "The point's visibility, lowered by its expected error. It is NaN for a point that a person placed."


def write(images: Iterable[Instances], header: Header, path: Path, backups: Backups) -> None:
    """NWB's own convention is the module ``behavior``, and sleap-io reads only SLEAP's. The two share their data."""
    from ndx_pose import PoseEstimation, PoseEstimationSeries, Skeleton, Skeletons
    from pynwb import NWBHDF5IO, NWBFile

    found = recordings(images, header)
    require(len(found) == 1 and found[0].video, f"{path}: NWB holds the tracks of one video; give one, or write .slp")
    (recording,), nodes = found, list(map(_name, header.scheme.names))
    video, (tracks, values) = Path(os.path.abspath(str(recording.video))), recording.table(len(nodes), path)
    times = np.array([frame if time is None else time for frame, time in sorted(recording.times.items())], float)
    file = NWBFile(f"Poses in {video.name}", str(uuid.uuid4()), datetime.now(UTC))
    behavior = file.create_processing_module("behavior", "Poses, by individual")
    sleap = file.create_processing_module(_name(f"SLEAP_VIDEO_000_{video.stem}"), "The same poses, by track")
    skeleton = Skeleton(name="skeleton", nodes=nodes, edges=np.array(edges_of(header.scheme), np.uint16).reshape(-1, 2))
    behavior.add(Skeletons(skeletons=[skeleton]))
    shared = {"skeleton": skeleton, "devices": [file.create_device("camera")], "original_videos": [video.as_posix()]}
    shared |= {"source_software": "lmk", "scorer": "model" if header.predicted or header.model_placed else "person"}

    def series(node: int, track: int, data: Any, clock: Any) -> Any:
        about = {"unit": "pixels", "reference_frame": _FRAME, "confidence_definition": _CONFIDENCE}
        confidence = values[:, track, node, 2]
        return PoseEstimationSeries(name=nodes[node], data=data, timestamps=clock, confidence=confidence, **about)

    with warnings.catch_warnings(action="ignore"), drafted(path, backups.before_replacing) as draft:
        for track, individual in enumerate(tracks):
            own = [series(0, track, values[:, track, 0, :2], times)]
            own += [series(node, track, values[:, track, node, :2], own[0]) for node in range(1, len(nodes))]
            linked = [series(node, track, each, own[0]) for node, each in enumerate(own)]
            name = _name(individual) if len(tracks) > 1 else "PoseEstimation"
            behavior.add(PoseEstimation(name=name, pose_estimation_series=own, description=individual, **shared))
            name = f"track{track:0{len(str(len(tracks) - 1))}}"
            sleap.add(PoseEstimation(name=name, pose_estimation_series=linked, description=individual, **shared))
        with NWBHDF5IO(str(draft), "w") as io:
            io.write(file)


def _name(text: str) -> str:
    """NWB forbids two characters."""
    return text.replace("/", "∕").replace(":", "∶")
