PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the published figures come from. `make TORCH=torch ...` takes the newest.
TORCH ?= torch==2.13.0
CONFIG ?= quick
# Test processes, with one thread each. `make test JOBS=0` runs in a single one, for a debugger.
JOBS ?= auto
# In a test that asks for more threads, waiting ones must not spin on cores that are all in use.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive \
	$(BIN)/python -m pytest -n $(JOBS) --maxprocesses 4 --dist worksteal

.PHONY: train test test-slow test-crossing test-outside test-browser test-gpu test-manual test-oldest test-windows lint docs bench install

train: install
	$(BIN)/turnover train $(CONFIG) $(ARGS)

test: install
	$(PYTEST) -m 'not slow' $(ARGS)

# The tests that start processes, compile, train or measure strength.
test-slow: install
	$(PYTEST) -m slow $(ARGS)

test-crossing: $(VENV)/.outside
	$(PYTEST) tests/crossing $(ARGS)

test-outside: $(VENV)/.outside
	$(PYTEST) tests/outside $(ARGS)

# Needs Chromium or Chrome, Firefox and npm on the PATH.
test-browser: $(VENV)/.browser
	$(PYTEST) tests/browser $(ARGS)

test-gpu: install
	$(BIN)/python -m pytest tests/gpu $(ARGS)

test-manual: $(VENV)/.outside
	$(PYTEST) tests/manual $(ARGS)

# In an environment of its own.
test-oldest:
	.ci/oldest $(PYTHON) build/oldest

# The tests that need no extra, with Windows's own Python under Wine.
test-windows: build/windows/python
	OMP_NUM_THREADS=1 build/windows/python -m pytest -n $(JOBS) --maxprocesses 4 --dist worksteal \
		-p no:cacheprovider $(ARGS)

build/windows/python: pyproject.toml .ci/windows
	.ci/windows build/windows '$(TORCH)'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Includes turnover_env.openspiel if its extra is installed.
docs: install
	$(BIN)/python docs/api_reference.py build/api

# The gpu section needs no peers.
bench: $(if $(filter gpu,$(firstword $(ARGS))),install,$(VENV)/.bench)
	$(BIN)/python -m benchmarks $(ARGS)

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: name one with make PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install '$(TORCH)'
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@

$(VENV)/.bench: $(VENV)/.installed
	$(BIN)/python -m pip install -e '.[bench]'
	touch $@

$(VENV)/.outside: $(VENV)/.installed
	$(BIN)/python -m pip install '$(TORCH)' -e '.[inspect,jax,llm,onnx,openspiel,optuna,slurm,sb3,supersuit,tianshou,torchrl,trl]' 'transformers[serving]' mctx
	touch $@

$(VENV)/.browser: $(VENV)/.installed
	$(BIN)/python -m pip install -e '.[browser-tests]'
	npm install --prefix $(VENV) --no-save --no-audit --no-fund --ignore-scripts axe-core@4.14.1
	touch $@
