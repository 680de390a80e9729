PYTHON ?= python3.11
BIN := .venv/bin
BENCHMARKS := interfaces routes commands radiomics study imaging segmentation intake api fit load

.PHONY: demo test lint bench programs reference pins

demo: .venv/ready
	$(BIN)/lobewise demo $(if $(SERIES),"$$SERIES")

test: lint programs reference
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/ready node_modules/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	tests/npm.sh run --silent lint

bench: .venv/ready programs reference
	set -e; for name in $(BENCHMARKS); do OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m benchmarks.$$name; done

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

node_modules/.ready: package.json package-lock.json
	command -v npm >/dev/null || tests/install-programs.sh
	tests/npm.sh ci --no-audit --no-fund
	if command -v npm >/dev/null; then touch $@; fi

programs:
	tests/install-programs.sh

reference: programs
	PYTHON=$(PYTHON) tests/reference/setup.sh

# Pins whatever .venv holds. torch is pinned in pyproject.toml, so that any build of it will do.
pins:
	$(BIN)/python -m pip list --format freeze --exclude lobewise --exclude torch --exclude pip > constraints.txt
