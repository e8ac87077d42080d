"""Build the npm package and its demo page into one folder, which any static web server can also serve."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

WEB = Path(__file__).resolve().parent
RUNTIME = WEB.parent
SOURCES = "*.js", "lmk.d.ts", "slim.d.ts", "README.md", "index.html", "demo/*"
sys.path.insert(0, str(RUNTIME))

import bundle  # noqa: E402 - it lies beside this folder


def build(folder: Path) -> None:
    bundle.copy_models(folder)
    compiler = sys.executable, RUNTIME / "build_core.py"
    subprocess.run([*compiler, "--target", "wasm32-wasi", "--output", folder / "lmk.wasm"], check=True)
    (folder / "demo").mkdir(exist_ok=True)
    for file in (file for pattern in SOURCES for file in WEB.glob(pattern)):
        shutil.copy(file, folder / file.relative_to(WEB))
    shutil.copy(RUNTIME.parent / "LICENSE", folder)
    (folder / "bundled.js").write_text(list_of_models(folder), "utf-8")
    (version,) = re.findall(r'__version__ = "(.*)"', (RUNTIME / "python/lmk_runtime/__init__.py").read_text("utf-8"))
    package = json.loads((WEB / "package.json").read_bytes()) | {"version": version}
    (folder / "package.json").write_text(json.dumps(package, indent=2) + "\n")


def list_of_models(folder: Path) -> str:
    """The module that bundled.d.ts describes.

    A bundler copies a file only if its URL is spelled out, which that of a research model is not.
    """
    files, rows = folder.glob("*.safetensors"), []
    models = sorted(("research only" in bundle.terms(file).lower(), file.stat().st_size, file) for file in files)
    for research_only, size, file in models:
        facts = json.dumps({"name": file.stem, "bytes": size, "researchOnly": research_only})
        path = "./" + re.sub(r"[%#?\"\\]", lambda found: quote(found[0]), file.name)  # Vite undoes no escapes
        base = "here" if research_only else "import.meta.url"
        rows.append(f'  {facts[:-1]}, "url": new URL("{path}", {base})}},\n')
    return f"const here = import.meta.url;\n\nexport const BUNDLED = [\n{''.join(rows)}];\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=WEB / "dist", help="the folder (default: %(default)s)")
    build(parser.parse_args().output)
