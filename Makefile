PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmarks

demo: $(VENV)/installed
	$(BIN)/dynsift demo

test: $(VENV)/installed
	$(BIN)/python -m pytest -n 2

# mypy cannot see through the mapping of folders to packages, so it checks a build.
lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	built=$$(mktemp -d) && trap 'rm -rf "$$built" build' EXIT && rm -rf build && \
	$(BIN)/python -m pip install --quiet --no-deps --target "$$built" . && MYPYPATH="$$built" $(BIN)/mypy -p dynsift

benchmarks: $(VENV)/installed
	$(BIN)/python -m pip install --quiet -e '.[benchmarks]'
	$(BIN)/python benchmarks/planted.py
	$(BIN)/python benchmarks/detailed_lake.py
	$(BIN)/python benchmarks/general.py
	$(BIN)/python benchmarks/lake_search.py
	$(BIN)/python benchmarks/lakes.py
	$(BIN)/python benchmarks/probmot.py
	$(BIN)/python benchmarks/identification.py
	$(BIN)/python benchmarks/records.py
	$(BIN)/python benchmarks/kalman.py
	$(BIN)/python benchmarks/recursive.py
	$(BIN)/python benchmarks/ensembles.py
	$(BIN)/python benchmarks/tipping.py
	$(BIN)/python benchmarks/verbs.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	touch $@
