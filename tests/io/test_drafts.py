import subprocess
import sys

from lmk.io.drafts import draft_folder
from lmk.io.files import drafted, write_atomically

WRITER = """
import os, pathlib, sys
from lmk.io.drafts import draft_folder
from lmk.io.files import drafted
folder = pathlib.Path(sys.argv[1])
with drafted(folder / "one"), draft_folder(folder) as many:
    (many / "a.pts").touch()
    os._exit(0)
"""


def test_the_next_writer_removes_what_a_killed_one_left_and_nothing_else(tmp_path):
    theirs = {tmp_path / ".film.part", tmp_path / ("0" * 32 + ".part")}
    for path in theirs:
        path.touch()
    subprocess.run([sys.executable, "-c", WRITER, tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == 4
    write_atomically(tmp_path / "new", b"")
    assert set(tmp_path.iterdir()) == theirs | {tmp_path / "new"}


def test_drafts_in_use_stay(tmp_path):
    with drafted(tmp_path / "one") as file, draft_folder(tmp_path) as folder, file.open("wb"):
        subprocess.run([sys.executable, "-c", WRITER, tmp_path], check=True)
        assert file.exists() and folder.exists()
    assert not file.exists() and not folder.exists()
