# Every target installs what it needs. Pass options with ARGS, as in `make test ARGS="tests/unit -x"`.

PYTHON ?= python3
# Each job has a control plane of its own. Tests often wait, so four fit on two cores.
JOBS ?= 4
ROUNDS ?= 5
MINUTES ?= 60
BIN := .venv/bin
# pytest keeps the tests that it has compiled only where Python may write bytecode.
PYTEST = PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder
NODE_TESTS := tests/system/test_real_node.py

.DEFAULT_GOAL := help
.PHONY: help run test test-system test-node check generate golden bench chaos hostile bytecode

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 18

run: .venv/.runtime bytecode ## Start a local control plane, Hedgerow and a demo
	@exec $(BIN)/hedgerow dev $(ARGS)

test: .venv/.tools bytecode ## Run the unit tests, and those that share a real control plane
	$(PYTEST) $(ARGS)

test-system: .venv/.tools bytecode ## Run the heavy tests, which start clusters and installations of their own
	$(PYTEST) -o testpaths=tests/system --ignore $(NODE_TESTS) $(ARGS)

# By themselves, since probes and Leases take a starved Pod for a dead one.
test-node: .venv/.tools bytecode ## Build the image and test it on a real node. Skipped without root, unless REQUIRE_NODE=1.
	$(BIN)/pytest --verbose -ra $(NODE_TESTS) $(ARGS)

check: .venv/.tools ## Lint, check types and layers, and look for drift in generated files
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m cli.install.generate --check manifests

generate: .venv/.runtime ## Rewrite the generated files
	$(BIN)/python -m cli.install.generate manifests

golden: .venv/.tools ## Save the manifests, help and metrics as they are now, for the test that guards them
	$(BIN)/python -m tests.support.golden

bench: .venv/.tools bytecode ## Measure speed and memory on a local control plane
	@$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m bench $(ARGS)

chaos: .venv/.tools ## Run the chaos test at length. SEEDS and ROUNDS say how long.
	CHAOS_SEEDS="$(or $(SEEDS),1 2 3)" CHAOS_ROUNDS="$(ROUNDS)" $(BIN)/pytest --timeout 0 tests/system/test_chaos.py $(ARGS)

hostile: .venv/.tools bytecode ## Play hostile tenants for MINUTES, or only the given SEEDS
	$(BIN)/python -m tests.support.tenants --minutes $(MINUTES) $(ARGS) $(SEEDS)

# As an installed copy has it. Where Python may not write it, every process would compile the source again.
bytecode: | $(BIN)/pip
	@$(BIN)/python -m compileall -q certs cli controller manifests resourcelist shared webhook

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Hedgerow needs Python 3.11 or later. Name one with `make PYTHON=...`.")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/pip
	@echo "Installing Hedgerow and its dependencies into .venv"
	@$(BIN)/pip install --quiet --editable '.[mesh]'
	@touch $@

.venv/.tools: pyproject.toml | $(BIN)/pip
	@echo "Installing Hedgerow and its development tools into .venv"
	@$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.runtime
