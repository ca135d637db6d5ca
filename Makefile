PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint wheel lowest clean

demo: $(VENV)/core
	$(BIN)/latelift demo --out out/demo

test: $(VENV)/development
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The demo, from a wheel and from a git URL, in a clean environment outside the checkout.
wheel:
	PYTHON=$(PYTHON) .ci/check-install

# The tests, on the oldest versions that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python -m pip install -q -c constraints-lowest.txt -e ".[test]"
	.venv-lowest/bin/python -m pytest -q -n 2 --dist loadfile

clean:
	rm -rf .venv .venv-lowest out .mypy_cache .pytest_cache .ruff_cache

$(VENV)/core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/development: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e ".[test,lint]"
	touch $@
