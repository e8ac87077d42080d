"""What can be checked in seconds. ``scripts/check_install.py`` really installs."""

import functools
import http.server
import os
import runpy
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile

import pytest

import lmk
from lmk_runtime.core import LIBRARY
from tests.support.samples import ROOT

BUILD = """
import sys, setuptools.build_meta
sys.path.append("runtime")
import build_core
build_core.build = lambda target, output: output.write_bytes(b"the core")
getattr(setuptools.build_meta, sys.argv[1])(sys.argv[2])
"""


def built(kind, project, folder, by_name=""):
    """With the compiler left out, since other tests run it."""
    environment = os.environ | {"LMK_RUNTIME_BY_NAME": by_name}
    subprocess.run([sys.executable, "-c", BUILD, kind, folder], cwd=project, env=environment, check=True)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The unpacked sdist of a copy of the checkout."""
    folder = tmp_path_factory.mktemp("builder")
    for name in "lmk", "conf", "runtime":
        shutil.copytree(
            ROOT / name, folder / "checkout" / name, ignore=shutil.ignore_patterns(".*", "web", "__pycache__")
        )
    for name in "setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder / "checkout")
    with tarfile.open(built("build_sdist", folder / "checkout", folder / "sdist")) as archive:
        archive.extractall(folder / "unpacked", filter="data")
    shutil.rmtree(folder / "checkout")
    return next((folder / "unpacked").iterdir())


def test_what_is_built_needs_nothing_of_the_builders_machine(source, tmp_path):
    with zipfile.ZipFile(built("build_wheel", source, tmp_path)) as wheel:
        names = set(wheel.namelist())
        (metadata,) = (wheel.read(name).decode() for name in names if name.endswith("/METADATA"))
    needed = "bundled/face68.safetensors", "bundled/TERMS.txt", "images/files.py", "py.typed", LIBRARY.name
    assert {f"lmk_runtime/{name}" for name in needed} | {"lmk/conf/train.yaml"} <= names
    for text in metadata, (source / "PKG-INFO").read_text("utf-8"):
        assert "Requires-Dist: lmk-runtime" not in text and str(source.parents[1]) not in text
        assert "LicenseRef-Research-Only" in text


def test_wheels_that_are_published_together_name_the_runtime(source, tmp_path):
    with zipfile.ZipFile(file := built("build_wheel", source, tmp_path, by_name="1")) as wheel:
        assert file.name.endswith("any.whl") and not any(name.startswith("lmk_runtime") for name in wheel.namelist())
        assert f"lmk-runtime=={lmk.__version__}" in wheel.read(f"lmk-{lmk.__version__}.dist-info/METADATA").decode()


@pytest.fixture
def index(tmp_path):
    (tmp_path / "cpu/torch").mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, PyPI's PyTorch is the CPU build")
@pytest.mark.parametrize(
    ("driver", "has_torch", "page", "installs"),
    [(False, False, "cpu", True), (True, False, "cpu", False), (False, True, "cpu", False), (False, False, "x", False)],
)
def test_the_cpu_build_of_torch_is_taken_if_it_is_wanted_and_there(
    driver, has_torch, page, installs, index, monkeypatch
):
    main, commands = runpy.run_path(str(ROOT / "scripts/install_cpu_torch.py"))["main"], []
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(main.__globals__, "has_nvidia_driver", lambda: driver)
    monkeypatch.setitem(main.__globals__, "find_spec", lambda _: has_torch)
    monkeypatch.setattr(subprocess, "run", lambda each: commands.append(each) or subprocess.CompletedProcess(each, 0))
    main(f"{index}/{page}")
    assert [each[-4:] for each in commands] == [["--index-url", f"{index}/cpu", "torch", "torchvision"]] * installs
