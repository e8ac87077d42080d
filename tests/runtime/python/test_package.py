import json
import shutil
import subprocess
import sys

import pytest

import lmk
import lmk_runtime
from lmk_runtime import core
from tests.support.manual import examples_of, run
from tests.support.samples import ROOT


def test_predicting_imports_only_numpy_and_pillow(portrait_file):
    program = """
import json, sys
before = set(sys.modules)
import lmk_runtime
assert "numpy" not in sys.modules
model = lmk_runtime.load("face68-fast")
lmk_runtime.align(sys.argv[1], model.predict(sys.argv[1])[0].points), lmk_runtime.Tracker(model).update(sys.argv[1])
print(json.dumps(sorted({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)))
"""
    output = subprocess.check_output([sys.executable, "-c", program, portrait_file], cwd=ROOT / "runtime/python")
    assert set(json.loads(output)) - {"defusedxml"} == {"PIL", "lmk_runtime", "numpy"}  # Pillow takes that if it can


def test_both_packages_share_their_errors_schemes_and_version():
    assert (lmk.LmkError, lmk.Scheme) == (lmk_runtime.LmkError, lmk_runtime.Scheme)
    assert lmk.__version__ == lmk_runtime.__version__
    assert [name for name in lmk_runtime.__all__ if not callable(getattr(lmk_runtime, name))] == ["BLENDSHAPES"]


def test_a_missing_core_is_explained(monkeypatch, tmp_path):
    monkeypatch.setattr(core, "LIBRARY", tmp_path / core.LIBRARY.name)
    with pytest.raises(lmk.LmkError, match="build_core"):
        core.library.__wrapped__()


def test_the_manuals_example(portrait_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(portrait_file, "portrait.jpg")
    names = run(examples_of(ROOT / "docs/how-to/ship-a-model.md")[0])
    assert (names["found"].points.shape, names["crops"].shape) == ((1, 68, 2), (1, 3, 112, 112))
    assert names["tracked"].ids.tolist() == [0]
