PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-bounds test-install docs benchmark

demo: .venv/installed
	$(BIN)/intentio demo

test: .venv/installed-test
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Numba's cache does not record bounds checking, so these kernels get a cache of their own.
test-bounds: .venv/installed-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/checked-kernels $(BIN)/pytest -q -n 2 \
		tests/model tests/planning tests/paths tests/rewards tests/baselines tests/domains

test-install:
	PYTHON=$(PYTHON) sh tests/install.sh

docs: .venv/installed-docs
	$(BIN)/sphinx-build -q -W --keep-going docs build/manual

benchmark: .venv/installed-bench .venv/imitation/installed
	$(BIN)/python benchmarks/planning_speed.py
	$(BIN)/python benchmarks/planning_growth.py
	.venv/imitation/bin/python benchmarks/likelihood_gradient.py
	$(BIN)/python benchmarks/planning_growth.py --states 10000000 --once
	$(BIN)/python benchmarks/long_log.py
	$(BIN)/python benchmarks/log_on_dask.py
	$(BIN)/python benchmarks/wide_log.py
	$(BIN)/python benchmarks/method_growth.py
	$(BIN)/python benchmarks/reward_fit.py
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/search_growth.py
	$(BIN)/python benchmarks/large_graphs.py
	$(BIN)/python benchmarks/feature_centroids.py
	$(BIN)/python benchmarks/interrupts.py
	$(BIN)/python benchmarks/raw_tables.py
	$(BIN)/python benchmarks/flow_coverage.py
ifdef INTENTIO_DATA
	$(BIN)/python benchmarks/studies.py $(INTENTIO_DATA)
	$(BIN)/python benchmarks/effect_coverage.py $(INTENTIO_DATA)/sepsis
	$(BIN)/python benchmarks/bus_engines.py $(INTENTIO_DATA)/buses
	$(BIN)/python benchmarks/route_fit.py $(INTENTIO_DATA)/borlange
	$(BIN)/python benchmarks/route_models.py $(INTENTIO_DATA)
	$(BIN)/python benchmarks/estimate_coverage.py $(INTENTIO_DATA)/omniglot
	$(BIN)/python benchmarks/skeletons.py $(INTENTIO_DATA)/omniglot
endif

.venv/imitation/installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/imitation
	.venv/imitation/bin/python -m pip install --quiet --editable ".[bench-imitation]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
