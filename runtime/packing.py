"""How a wheel gets the compiled core and the models. ctypes calls the core, so it serves every Python of a platform.

The wheel is for this machine, unless ``LMK_PLATFORM`` names one of ``PLATFORMS``. It holds our models, unless
``LMK_MODELS`` names others.
"""

import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any

import build_core
import bundle
from setuptools import Distribution
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

HERE = Path(__file__).resolve().parent

# Named as sysconfig names them, with Zig's target and the wheel's tag.
PLATFORMS = {
    "linux-x86_64": ("x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64"),
    "linux-aarch64": ("aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64"),
    "win-amd64": ("x86_64-windows-gnu", "win_amd64"),
    "macos-arm64": ("aarch64-macos.11.0", "macosx_11_0_arm64"),
    "macos-x86_64": ("x86_64-macos.11.0", "macosx_11_0_x86_64"),
}


def target_and_tag() -> tuple[str | None, str | None]:
    """On any other platform, Zig and setuptools choose them."""
    if name := os.environ.get("LMK_PLATFORM"):
        if name not in PLATFORMS:
            sys.exit(f"LMK_PLATFORM={name}: give one of {', '.join(PLATFORMS)}")
        return PLATFORMS[name]
    if sys.platform == "linux" and platform.libc_ver()[0] != "glibc":
        return None, None
    name = f"macos-{platform.machine()}" if sys.platform == "darwin" else sysconfig.get_platform()
    return PLATFORMS.get(name, (None, None))


TARGET, TAG = target_and_tag()
OWN_MODELS = bundle.own_models()


class BuildWithCore(build_py):
    def run(self) -> None:
        if OWN_MODELS and self.editable_mode:
            sys.exit("LMK_MODELS: an editable install uses the checkout's models; unset it, or install without -e")
        super().run()
        package = (HERE / "python" if self.editable_mode else Path(self.build_lib)) / "lmk_runtime"
        build_core.build(TARGET, package / build_core.library_name(TARGET))
        if not self.editable_mode:  # with the header, a wheel also serves C programs
            shutil.copy(HERE / "core/include/lmk.h", package)
            bundle.copy_models(package / "bundled")


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", TAG or super().get_tag()[2]


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


def setup_options(project: Path) -> dict[str, Any]:
    """For the ``setup.py`` in that folder, whose packages include ``lmk_runtime``."""
    terms = [] if OWN_MODELS else [(bundle.OURS / "TERMS.txt").relative_to(project).as_posix()]
    return {
        "cmdclass": {"build_py": BuildWithCore, "bdist_wheel": WheelForAnyPython},
        "distclass": BinaryDistribution,
        "license_expression": "MIT AND " + ("LicenseRef-Model-Terms" if OWN_MODELS else "LicenseRef-Research-Only"),
        "license_files": ["LICENSE", *terms],
    }
