import subprocess
import sys

import numpy as np
from PIL import Image


def test_neither_imports_torch(tmp_path):
    shapes = np.array([[5, 5], [40, 8], [30, 30], [8, 25]]) + np.random.default_rng(0).normal(0, 0.3, (8, 4, 2))
    shapes[3, [0, 1]] = shapes[3, [1, 0]]
    rows = ["image,x1,y1,x2,y2,x3,y3,x4,y4"]
    for number, shape in enumerate(shapes):
        Image.new("L", (50, 40)).save(tmp_path / f"{number}.png")
        rows.append(",".join([f"{number}.png", *map(str, shape.ravel())]))
    (tmp_path / "in.csv").write_text("\n".join(rows))
    program = """
import sys
from lmk.cli.main import main
names = ["in.csv", "a.json", "a.tps", "a.xml", "yolo/data.yaml", "pts", "out.csv"]
assert not any(main(["convert", *pair]) for pair in zip(names, names[1:])) and not main(["check", "in.csv"])
assert not {"torch", "matplotlib"} & set(sys.modules)
"""
    told = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert "3.png (instance 4): points 1 and 2 seem swapped" in told.stdout
