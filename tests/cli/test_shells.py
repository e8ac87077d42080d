"""What a shell, a scheduler or a console does to a command, on Windows too."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lmk.cli import main
from lmk.cli.parser import expanded
from lmk.io.files import drafted
from tests.support.samples import ROOT


def test_wildcards_are_matched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("day [1]").mkdir()
    for name in "b.jpg", "a.jpg", ".c.jpg", "a.png":
        Path("day [1]", name).touch()
    found = expanded(["day [1]/*.jpg", "day [1]", "day*/?.png", "*.gif"])
    assert list(map(Path, found)) == list(
        map(Path, ["day [1]/a.jpg", "day [1]/b.jpg", "day [1]", "day [1]/a.png", "*.gif"])
    )


def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path):
    shutil.copy(ROOT / "docs/pictures/portrait.jpg", tmp_path / "顔.jpg")
    command = [sys.executable, "-c", "from lmk.cli.main import main; main()", "predict", "*.jpg", "翅.jpg"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.stdout.decode().splitlines()[1].startswith("顔.jpg,") and "翅.jpg: no such" in done.stderr.decode()


def test_a_terminated_command_leaves_no_draft(tmp_path, monkeypatch):
    def command(_):
        with drafted(tmp_path / "out"):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setitem(main._WITH_FLAGS, "convert", command)
    with pytest.raises(SystemExit, match="143"):
        main.main(["convert"])
    assert not list(tmp_path.iterdir())
