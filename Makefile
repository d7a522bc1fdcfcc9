PYTHON ?= python3
BIN := .venv/bin
PEERS ?= dpmm anonymeter mapie mcgrad mostlyai tumult
NEEDS_dpmm := dpmm==0.1.9 'pyarrow<18'
NEEDS_anonymeter := anonymeter==1.1.0 'pyarrow<18'
NEEDS_mapie := mapie==1.6.0 cvxpy
NEEDS_mcgrad := torch==2.13.0 mcgrad==0.1.5 pyarrow
NEEDS_mostlyai := torch==2.13.0 mostlyai-engine==2.7.3
NEEDS_tumult := tmlt.analytics==0.21.0

.PHONY: demo test test-spark lint benchmark

demo: .venv/.base
	$(BIN)/tabtrust demo

# LightGBM's idle threads would otherwise spin on the cores that the other test processes need.
test: .venv/.test
	OMP_WAIT_POLICY=passive POLARS_WARN_UNSTABLE=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test-spark: .venv/.test .venv/.spark
	$(BIN)/pytest -q -m spark

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.benchmarks $(PEERS:%=benchmarks/.peers/%/.installed)
	$(BIN)/python benchmarks/run.py $(DATA) $(addprefix --suite ,$(SUITES))

benchmarks/.peers/%/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(NEEDS_$*)
	$(@D)/bin/pip uninstall --quiet --yes torchvision torchaudio
	touch $@

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test .venv/.spark .venv/.lint .venv/.benchmarks: .venv/.%: .venv/.base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
