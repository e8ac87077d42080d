PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

PORTRAIT = $(shell $(BIN)/python -c "import matplotlib; print(matplotlib.get_data_path())")/sample_data/grace_hopper.jpg

demo: .venv/installed
	$(BIN)/lmk predict "$(PORTRAIT)" --output runs/portrait/points.json --draw runs/portrait
	$(BIN)/python train.py data=synthetic output=runs/demo overwrite=true
	$(BIN)/python eval.py checkpoint=runs/demo data=synthetic output=runs/demo/eval overwrite=true
	@echo "Look at runs/portrait/grace_hopper.jpg and runs/demo/eval/pictures/test_worst.png, or run: $(BIN)/tensorboard --logdir runs"

test: .venv/installed
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
