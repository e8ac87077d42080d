"""MediaPipe as a peer, from the photo to the points: its own package, in a process and an environment of its own.

python -m venv runs/mediapipe && runs/mediapipe/bin/pip install mediapipe==0.10.21
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from face_mesh import VERTICES, FaceMesh
from peers import Seconds


class MediaPipe:
    """Its solution Face Mesh, which is a detector and then the mesh's network.

    Args:
        python: the interpreter of the environment that has the package.

    Attributes:
        mesh: the network alone, which takes boxes. Once it has learnt, ``mesh.points`` turns vertices into 68 points.
    """

    def __init__(self, python: Path) -> None:
        command = [python, Path(__file__).with_name("mediapipe_worker.py")]
        self._worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._folder = tempfile.TemporaryDirectory()
        self.mesh = FaceMesh(Path(self._read()))

    def vertices(self, photos: list[np.ndarray], max_faces: int = 1) -> list[np.ndarray]:
        """For each ``(H, W, 3)`` RGB photo, its faces' ``(n, 468, 2)`` vertices in lmk's coordinates."""
        pairs = zip(self._ask(photos, max_faces)["faces"], photos, strict=True)
        return [np.float32(np.reshape(faces, (-1, VERTICES, 2)) * photo.shape[1::-1] - 0.5) for faces, photo in pairs]

    def seconds(self, photos: list[np.ndarray], max_faces: int = 1) -> Seconds:
        """Of its own calls alone. The points stay in its own objects, which favours it."""
        return Seconds(*self._ask(photos, max_faces)["seconds"])

    def tracked(self, frames: list[np.ndarray]) -> tuple[np.ndarray, Seconds]:
        """One face's ``(T, 478, 2)`` vertices, NaN where it has none, and the time for all frames but the first."""
        answer = self._send({"video": self._saved(frames)})
        faces = np.array([each or np.full((478, 2), np.nan) for each in answer["faces"]])
        return faces * frames[0].shape[1::-1] - 0.5, Seconds(*answer["seconds"])

    def _ask(self, photos: list[np.ndarray], max_faces: int) -> dict:
        return self._send({"file": self._saved(photos), "max_faces": max_faces})

    def _saved(self, photos: list[np.ndarray]) -> str:
        np.savez(file := Path(self._folder.name, "photos.npz"), *photos)
        return str(file)

    def _send(self, question: dict[str, object]) -> dict:
        print(json.dumps(question), file=self._worker.stdin, flush=True)
        return self._read()

    def _read(self) -> Any:
        if not (line := self._worker.stdout.readline()):
            raise SystemExit(f"MediaPipe's process has ended.\n\n{__doc__}")
        return json.loads(line)
