"""MediaPipe's face networks, out of its wheel.

No release of the package can serve: up to 0.10.21 it needs NumPy 1, and later ones hold no networks.
"""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

import torch

from lmk.errors import LmkError, require
from lmk.io.files import write_atomically

# Every platform's wheel holds the same networks, so one is named for all.
_DOWNLOAD = "download mediapipe==0.10.21 --no-deps --python-version 3.11 --platform manylinux_2_28_x86_64"
_SHA256 = {
    "face_detection/face_detection_full_range_sparse.tflite": (
        "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1"
    ),
    "face_landmark/face_landmark.tflite": "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
    "face_landmark/face_landmark_with_attention.tflite": (
        "e06a804e0144f9929eda782122916b35d60c697c3c9344013ca2bbe76a6ce2b4"
    ),
}


def cached_wheel() -> Path:
    return Path(torch.hub.get_dir(), "checkpoints", "mediapipe-0.10.21.whl")


def read_networks(wheel: Path | None) -> list[bytes]:
    """The detector, the mesh network, and that with irises. With no wheel, pip downloads one at first use."""
    if wheel is None:
        wheel = cached_wheel()
        if not wheel.is_file():
            _download(wheel)
    cure = f"get it with `pip {_DOWNLOAD}`"
    try:
        with zipfile.ZipFile(wheel) as archive:
            networks = [archive.read(f"mediapipe/modules/{name}") for name in _SHA256]
    except (OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise LmkError(f"{wheel}: not a wheel that holds MediaPipe's face networks; {cure}") from error
    digests = [hashlib.sha256(network).hexdigest() for network in networks]
    require(digests == list(_SHA256.values()), f"{wheel}: its networks are not those of MediaPipe 0.10.21; {cure}")
    return networks


def _download(wheel: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pip = subprocess.run([sys.executable, "-m", "pip", *_DOWNLOAD.split(), "--dest", folder], capture_output=True)
        cause = pip.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cure = f"run `pip {_DOWNLOAD}` elsewhere, and give that file as data.teacher"
        require(pip.returncode == 0, f"cannot download MediaPipe's wheel ({cause}); {cure}")
        write_atomically(wheel, next(Path(folder).glob("*.whl")).read_bytes())
