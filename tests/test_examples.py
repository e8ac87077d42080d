"""The manual's and the notebook's code runs as it stands."""

import json
import re

import matplotlib.pyplot as plt

import lmk
from tests.support.samples import ROOT, write_folder


def test_the_notebook_trains_a_good_model():
    plt.switch_backend("agg")
    cells, names = json.loads((ROOT / "notebooks/first-steps.ipynb").read_bytes())["cells"], {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    plt.close("all")
    assert names["result"].mean_error < 0.02


def test_the_python_example_in_the_manual(faces, tmp_path, monkeypatch):
    write_folder(tmp_path / "photos/train", faces)
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/usage.md").read_text(encoding="utf-8"), re.S)
    names = {}
    exec(example, names)
    assert (names["found"][0].points[0] - faces.points[0]).norm(dim=1).mean() < 1
    assert len(lmk.load("mine.safetensors").scheme) == len(faces.scheme)


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"]\(([^#:)]+)[#)]", page.read_text("utf-8"))]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
