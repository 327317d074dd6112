PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint test-pure interop image soak bench format pins bytecode

demo: $(INSTALLED)
	$(BIN)/brokersync demo

test: lint bytecode
	$(BIN)/pytest -n 2

test-pure: $(INSTALLED)
	$(BIN)/pytest -q tests/pure

# Against brokers built on @sap/sbf, or the one in INTEROP_URL. CONTRIBUTING.md has the variables.
interop: bytecode
	$(BIN)/pytest -v --tb=short tests/interop

# Builds deploy/Dockerfile and syncs from the result. It needs root and debootstrap.
image: $(INSTALLED)
	$(BIN)/pytest -v --tb=short tests/image

soak: $(INSTALLED)
	$(BIN)/python -m tests.simulation.soak --count 20000

# `make bench ROWS="sync diff"` runs some rows only.
bench: bytecode
	$(BIN)/python -m benchmarks $(ROWS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

# As an installation does. Where Python may not write it, every start would compile anew.
bytecode: $(INSTALLED)
	$(BIN)/python -m compileall -q agent

# Records the versions that are installed now.
pins:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[demo,dev]'
	touch $@
