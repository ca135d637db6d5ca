PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test docs lint wheel lowest clean

demo: $(VENV)/core
	$(BIN)/latelift demo --out out/demo

test: $(VENV)/development
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

# The manual as a site, in out/site. A broken link or anchor fails it.
docs: $(VENV)/manual
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build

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

$(VENV)/manual: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e ".[docs]"
	touch $@

$(VENV)/development: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e ".[test,lint]"
	touch $@
