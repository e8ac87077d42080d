"""Building with LMK_MODELS. The compiler is left out, since other tests run it."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile

import pytest

from lmk_runtime.paths import BUNDLED
from tests.support.samples import ROOT

STORED = ROOT / "tests/pipeline/stored_models/v1-linear.safetensors"
BUILD = """
import sys, build_core, setuptools.build_meta
build_core.build = lambda target, output: None
setuptools.build_meta.build_wheel(sys.argv[1])
"""


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "terms", "Flügel & ours alone.")
    (folder := tmp_path / "runs/my #1").mkdir(parents=True)
    model.save(folder)
    return folder


def wheel_of(checkout, models):
    shutil.copytree(ROOT / "runtime", checkout / "runtime", ignore=shutil.ignore_patterns("web", "*.so", "*.egg-info"))
    environment = os.environ | {"LMK_MODELS": models}
    subprocess.run([sys.executable, "-c", BUILD, checkout], cwd=checkout / "runtime", env=environment, check=True)
    with zipfile.ZipFile(next(checkout.glob("*.whl"))) as wheel:
        return {name.rpartition(".dist-info/")[2]: wheel.read(name) for name in wheel.namelist()}


def bundled(wheel):
    return {name.rpartition("/")[2]: content for name, content in wheel.items() if "/bundled/" in name}


def test_a_wheel_holds_our_models_under_their_terms(tmp_path):
    wheel = wheel_of(tmp_path, "")
    assert bundled(wheel) == {file.name: file.read_bytes() for file in BUNDLED.iterdir()}
    assert b"License-Expression: MIT AND LicenseRef-Research-Only" in wheel["METADATA"]
    assert b"research only" in wheel["licenses/python/lmk_runtime/bundled/TERMS.txt"]


def test_a_wheel_with_own_models_holds_nothing_of_ours(run, tmp_path):
    wheel = wheel_of(tmp_path, "runs/my #1")
    terms = "my #1\n\nFlügel & ours alone.\n".encode()
    assert bundled(wheel) == {"my #1.safetensors": (run / "model.safetensors").read_bytes(), "TERMS.txt": terms}
    assert b"License-Expression: MIT AND LicenseRef-Model-Terms" in wheel["METADATA"]
    assert not any(b"research only" in content.lower() for content in wheel.values())


def test_the_open_wheel_holds_no_research_model(tmp_path):
    wheel = wheel_of(tmp_path, "open")
    assert {"face68-open.safetensors", "face478.safetensors", "TERMS.txt", "CREDITS.txt"} <= set(bundled(wheel))
    assert not any(b"research only" in content.lower() for content in wheel.values())


@pytest.fixture
def build_web(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: None)
    return runpy.run_path(str(ROOT / "runtime/web/build.py"))["build"]


def test_the_web_build_offers_own_models_in_place_of_ours(build_web, run, tmp_path, monkeypatch):
    build_web(site := tmp_path / "site")
    shutil.copy(STORED, run / "<b>.safetensors")
    monkeypatch.setenv("LMK_MODELS", str(run))
    build_web(site)
    assert {file.stem for file in site.glob("*.safetensors")} == {"<b>", "my #1"}
    listed, terms = ((site / name).read_text("utf-8") for name in ("bundled.js", "TERMS.txt"))
    assert '"./<b>.safetensors"' in listed and '"./my %231.safetensors"' in listed
    assert "face68" not in listed + terms and "Flügel & ours alone." in terms


def test_the_web_build_lists_models_on_open_terms_first(build_web, run, tmp_path, monkeypatch):
    shutil.copy(BUNDLED / "face68-fast.safetensors", run / "a.safetensors")
    with (run / "model.safetensors").open("ab") as file:
        file.truncate(2 * (run / "a.safetensors").stat().st_size)  # so that it is not first for being small
    monkeypatch.setenv("LMK_MODELS", str(run))
    build_web(site := tmp_path / "site")
    assert re.findall(r'"name": "(.*?)"', (site / "bundled.js").read_text("utf-8")) == ["my #1", "a"]


@pytest.mark.parametrize(("name", "message"), [("absent", "holds no model"), ("a.safetensors", "is not an lmk model")])
def test_what_is_no_model_is_refused(name, message, build_web, tmp_path, monkeypatch):
    (tmp_path / "a.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    monkeypatch.setenv("LMK_MODELS", str(tmp_path / name))
    with pytest.raises(SystemExit, match=message):
        build_web(tmp_path / "site")
