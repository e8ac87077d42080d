"""Which points slide, as geomorph's ``define.sliders`` writes it for ``gpagen``: in threes, counted from 1."""

from pathlib import Path

from lmk.io.backups import Backups
from lmk.scheme import Scheme

BESIDE = ".tps", ".csv"  # the formats that go to geomorph


def path_beside(labels: Path) -> Path:
    return labels.with_name(f"{labels.stem}-sliders.csv")


def write(scheme: Scheme, path: Path, backups: Backups) -> None:
    with backups.drafted_text(path) as file:
        file.write("before,slide,after\n")
        file.writelines(f"{before + 1},{slide + 1},{after + 1}\n" for before, slide, after in scheme.sliders)
