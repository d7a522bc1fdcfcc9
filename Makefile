PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/.base
	$(BIN)/tabtrust demo

test: .venv/.test
	$(BIN)/pytest -q

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.benchmarks benchmarks/.peers/dpmm/.installed
	$(BIN)/python benchmarks/run.py $(DATA) $(addprefix --suite ,$(SUITES))

benchmarks/.peers/dpmm/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet dpmm==0.1.9 'pyarrow<18'
	touch $@

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test .venv/.lint .venv/.benchmarks: .venv/.%: .venv/.base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
