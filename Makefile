PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test test-quick lint answers

run: $(VENV)/installed
	$(BIN)/hbandit demo

# Three processes suit two cores as well, since the tests often wait for a server.
test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(ARGS)

test-quick: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile -m "not slow" $(ARGS)

# After a change to an answer in contract/, this brings the client's types up to date.
answers: $(VENV)/installed-dev
	$(BIN)/python -m tests.support.answers

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hbandit into $(VENV)"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hbandit and its development tools into $(VENV)"
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/installed
