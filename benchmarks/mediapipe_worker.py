"""The far side of mediapipe_peer.py. It runs in MediaPipe's own environment, whose NumPy is too old for lmk's.

Each line of its input asks for one pass over the photos in a file, and each line of its output answers.
"""

import json
import sys
import time
from functools import cache
from pathlib import Path

import mediapipe
import numpy as np


@cache
def solution(max_faces: int) -> mediapipe.solutions.face_mesh.FaceMesh:
    """It runs the detector on every photo, and its networks on one thread."""
    return mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=True, max_num_faces=max_faces)


def answer(file: str, max_faces: int) -> dict[str, object]:
    with np.load(file) as archive:
        photos, mesh = list(archive.values()), solution(max_faces)
    wall, cpu = time.perf_counter(), time.process_time()
    found = [mesh.process(photo).multi_face_landmarks or [] for photo in photos]
    seconds = time.perf_counter() - wall, time.process_time() - cpu
    return {"seconds": seconds, "faces": [[[(p.x, p.y) for p in face.landmark] for face in each] for each in found]}


def track(video: str) -> dict[str, object]:
    """One face with its irises, as in a webcam's loop: the detector runs only when the face is lost."""
    with np.load(video) as archive, mediapipe.solutions.face_mesh.FaceMesh(refine_landmarks=True) as mesh:
        first, *frames = archive.values()
        found = [mesh.process(first).multi_face_landmarks]
        wall, cpu = time.perf_counter(), time.process_time()
        found += [mesh.process(frame).multi_face_landmarks for frame in frames]
        seconds = time.perf_counter() - wall, time.process_time() - cpu
    return {"seconds": seconds, "faces": [each and [(p.x, p.y) for p in each[0].landmark] for each in found]}


if __name__ == "__main__":
    print(json.dumps(str(Path(mediapipe.__file__).parent)), flush=True)
    for line in sys.stdin:
        asked = json.loads(line)
        print(json.dumps((track if "video" in asked else answer)(**asked)), flush=True)
