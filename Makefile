PYTHON ?= python3
VENV ?= .venv
CATALOG ?= data_catalog.yaml
BIN := $(VENV)/bin

.PHONY: demo test test-scale lint install-test accuracy speed

demo: $(VENV)/installed
	$(BIN)/gsla4rec run demo --out out/demo
	$(BIN)/gsla4rec recommend out/demo/run demo-0023 demo-0244 -k 5

test: $(VENV)/installed
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Real servers on loopback. SeaweedFS comes from conda-forge, so this needs micromamba.
test-scale: $(VENV)/installed $(VENV)/seaweedfs/bin/weed
	$(BIN)/pip install --quiet --editable '.[dask,s3]'
	PATH="$(abspath $(VENV))/seaweedfs/bin:$$PATH" $(BIN)/pytest tests/scale

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-test: $(VENV)/installed
	.ci/install-test $(abspath $(BIN))/python

accuracy: $(VENV)/installed
	$(BIN)/python -m benchmarks.accuracy --catalog $(CATALOG) diginetica tmall nowplaying

speed: $(VENV)/installed
	$(BIN)/python -m benchmarks.speed --catalog $(CATALOG)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)/seaweedfs/bin/weed: | $(VENV)/installed
	micromamba create --quiet --yes --prefix $(abspath $(VENV))/seaweedfs --channel conda-forge seaweedfs
