PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/popout demo

test: .venv/with-tools
	$(BIN)/pytest

lint: .venv/with-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/with-tools
	$(BIN)/python benchmarks/run.py $(ONLY)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e ".[train]"
	touch $@

# PySODMetrics pins an old NumPy that it does not need, so the peers come without dependencies.
.venv/with-tools: .venv/installed
	$(BIN)/python -m pip install -e ".[train,dev]"
	$(BIN)/python -m pip install --no-deps pysodmetrics mambapy
	$(BIN)/python -m pip install --no-deps pydensecrf2 || echo "pydensecrf2 needs a compiler here; its test will be skipped"
	touch $@
