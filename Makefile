PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

# Many tests start a process, which would compile the package anew each time.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: test test-matrix lint demo bench

test: $(READY)
	$(PYTEST) -m "not exhaustive"

test-matrix: $(READY)
	$(PYTEST) -m exhaustive

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(READY)
	$(BIN)/python examples/burgers.py

bench: $(READY)
	$(BIN)/python -m tools.bench $(ARGS)

$(READY): setup.cfg pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev,ipopt,mpi,paddle,plot]"
	touch $@
