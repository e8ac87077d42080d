"""What pyproject.toml cannot say: that ``conf/`` and the runtime ship inside the wheel.

No index holds lmk-runtime, or only a stranger's would, and a path to its source is true on the builder's machine alone.
So lmk brings its own. Wheels that are published together depend on it by name, with ``LMK_RUNTIME_BY_NAME=1``.
"""

import os
import re
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from setuptools import find_packages, setup

ROOT = Path(__file__).resolve().parent

dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["lmk"]["dependencies"]
packages, folders = [*find_packages(include=["lmk", "lmk.*"]), "lmk.conf"], {"lmk": "lmk", "lmk.conf": "conf"}

if os.environ.get("LMK_RUNTIME_BY_NAME"):
    (version,) = re.findall(r'^__version__ = "(.+)"', (ROOT / "lmk/__init__.py").read_text("utf-8"), re.MULTILINE)
    dependencies.append(f"lmk-runtime=={version}")
    options: dict[str, Any] = {"license_expression": "MIT"}
else:
    sys.path.insert(0, str(ROOT / "runtime"))
    import packing

    packages += find_packages("runtime/python")
    folders["lmk_runtime"] = "runtime/python/lmk_runtime"
    options = packing.setup_options(ROOT)

# setuptools would pack whatever an earlier build had left in build/.
with tempfile.TemporaryDirectory() as scratch:
    options["options"] = {"build": {"build_base": scratch}}
    setup(packages=packages, package_dir=folders, install_requires=dependencies, **options)
