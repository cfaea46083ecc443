PYTHON ?= python3
VENV ?= .venv
EXAMPLES ?= 400
BIN := $(VENV)/bin

.PHONY: demo test deep lint frontend bench notebooks

demo: $(VENV)/.installed
	$(BIN)/spa demo $(ARGS)

test: $(VENV)/.installed-dev
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(BIN)/python -m playwright install chromium
	$(BIN)/python -m pytest $(ARGS)

# Thousands of random pipelines against plain Spark, where `test` tries a few dozen.
deep: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --deep 100 tests/test_random_pipelines.py tests/lineage/test_oracle.py $(ARGS)

# The front end's checks need Node; nothing else here does, but `frontend`.
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m pytest -q tests/views/test_assets.py
	@if command -v npm >/dev/null; then \
		$(MAKE) labextension/node_modules && cd labextension && npm run check; \
	else echo "npm is not installed, so the front end was not checked."; fi

frontend: labextension/node_modules
	cd labextension && npm run build

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

notebooks: $(VENV)/.installed-dev
	$(BIN)/python example_notebooks/refresh.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Spa needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $(VENV)/.installed $@

labextension/node_modules: labextension/package-lock.json
	cd labextension && npm ci
	touch $@
