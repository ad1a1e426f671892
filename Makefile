PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
NODE_PACKAGES := tests/node/node_modules/.installed
IS_RECENT := import sys; assert sys.version_info >= (3, 11)

# Four processes suit two cores as well, since the tests often wait for a server.
# Without bytecode, each process that they start would compile its imports again.
PYTEST := PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-quick lint answers environment

run: $(VENV)/installed
	$(BIN)/hbandit demo

test: $(VENV)/installed-dev $(if $(shell command -v npm),$(NODE_PACKAGES))
	$(PYTEST) $(ARGS)

test-quick: $(VENV)/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

# After a change to an answer in contract/, this brings the client's types up to date.
answers: $(VENV)/installed-dev
	$(BIN)/python -m tests.support.answers

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Keeps an environment that works, and replaces one that an old Python or a failed start left behind.
environment:
	@$(BIN)/python -c '$(IS_RECENT); import pip' 2>/dev/null || { \
	    $(PYTHON) -c '$(IS_RECENT)' 2>/dev/null || { \
	        echo "hbandit needs Python 3.11 or later; name one, as in: make run PYTHON=python3.12" >&2; exit 1; }; \
	    $(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV); }

$(VENV)/installed: pyproject.toml constraints.txt | environment
	@echo "Installing hbandit into $(VENV)"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | environment
	@echo "Installing hbandit and its development tools into $(VENV)"
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/installed

# Other projects' JavaScript clients, which the tests run. Without npm, those tests are skipped.
$(NODE_PACKAGES): tests/node/package.json
	cd $(<D) && npm install --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@
