"""Which models a wheel and the web build hold: ours, unless ``LMK_MODELS`` names others, or is ``open``."""

import json
import os
import sys
from pathlib import Path

RUNTIME = Path(__file__).resolve().parent
OURS = RUNTIME / "python/lmk_runtime/bundled"
_RUNS_MODEL, _CREDITS = "model.safetensors", "CREDITS.txt"
_OPEN = "For any use"  # how the terms of our open models begin


def own_models() -> dict[str, Path]:
    """By the names that will load them. A relative path counts from the checkout, since pip builds elsewhere."""
    if not (given := os.environ.get("LMK_MODELS")):
        return {}
    place = (RUNTIME.parent / os.path.expanduser(given)).resolve()
    files = sorted(place.glob("[!.]*.safetensors")) if place.is_dir() else [place] * place.is_file()
    if not files and given == "open":
        files = [file for file in sorted(OURS.glob("*.safetensors")) if terms(file).startswith(_OPEN)]
    if not files:
        sys.exit(f"LMK_MODELS: {place} holds no model; give a model file, a run's folder or a folder of model files")
    return {file.parent.name if file.name == _RUNS_MODEL else file.stem: file for file in files}


def copy_models(folder: Path) -> None:
    """With a TERMS.txt that is true of them. Ours are removed from the folder, if others take their place."""
    if models := own_models():
        files = {f"{name}.safetensors": file.read_bytes() for name, file in models.items()}
        files["TERMS.txt"] = "\n".join(f"{name}\n\n{terms(file)}\n" for name, file in models.items()).encode()
        if _CREDITS.encode() in files["TERMS.txt"]:
            files[_CREDITS] = (OURS / _CREDITS).read_bytes()
    else:
        files = {file.name: file.read_bytes() for file in OURS.iterdir()}
    folder.mkdir(parents=True, exist_ok=True)
    for file in OURS.iterdir():
        (folder / file.name).unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def terms(file: Path) -> str:
    """From the file's JSON header, since building needs nothing but the standard library."""
    content = file.read_bytes()
    try:
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        return json.loads(header["__metadata__"]["lmk"])["terms"] or "This model states no terms."
    except (ValueError, LookupError, TypeError):
        sys.exit(f"LMK_MODELS: {file} is not an lmk model; give the model.safetensors of a finished run")
