PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := protocol sandbox_worker journal supervisor cli

.PHONY: demo test bench reference lint typecheck bytecode

demo: $(VENV)/.test
	$(BIN)/hookctl demo

test: $(VENV)/.test bytecode
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(PYTEST_ARGS)

bench: $(VENV)/.bench bytecode
	npm install --silent --no-package-lock --prefix tests/benchmarks/peers
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(BENCH_ARGS)

reference: $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m support.reference

lint: typecheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

typecheck: $(VENV)/.lint
	@mkdir -p .typecheck/hookrun
	@for name in $(PACKAGES); do ln -sfn ../../$$name .typecheck/hookrun/$$name; done
	$(BIN)/mypy $(PACKAGES:%=-p hookrun.%)

# As an install has it. Under PYTHONDONTWRITEBYTECODE each process would compile the source again.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q $(PACKAGES) tests/support

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.%
$(VENV)/.%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
