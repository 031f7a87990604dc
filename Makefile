PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-all lint docs pins

demo: $(INSTALLED)
	$(BIN)/python -m fen_dist.train train.epochs=2

# A file stays on one worker, so its fixtures are trained once.
test: $(INSTALLED)
	$(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4 --dist loadfile

test-all: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python -m fen_dist.cli.help > docs/settings.md
	$(BIN)/python -m tools.python_reference > docs/reference.md

# Records the versions in .venv as the tested ones. Builds of torch (+cpu, +cu130) count as one.
pins:
	$(BIN)/pip freeze --exclude-editable --exclude torch_scatter | sed 's/+.*//' > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
