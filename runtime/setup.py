"""What pyproject.toml cannot say: that the core is compiled into the package."""

import sys
import tempfile
from pathlib import Path

from setuptools import setup

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))

import packing  # noqa: E402 - pip keeps this folder off the path

# setuptools would pack whatever an earlier build had left in build/, such as another platform's library.
with tempfile.TemporaryDirectory() as scratch:
    setup(**packing.setup_options(HERE), options={"build": {"build_base": scratch}})
