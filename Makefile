PYTHON ?= python3
VENV ?= .venv
PERCENT ?= 100
BIN := $(VENV)/bin
CLASS_ARCHIVE := $(VENV)/spark-classes.jsa

.PHONY: demo test deep lint frontend bench notebooks

demo: $(VENV)/.installed
	$(BIN)/spa demo $(ARGS)

test: $(CLASS_ARCHIVE)
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(BIN)/python -m playwright install chromium
	$(BIN)/python -m tests.lanes $(ARGS)

# Thousands of random pipelines against plain Spark, where `test` tries a few dozen.
deep: $(CLASS_ARCHIVE)
	$(BIN)/python -m tests.lanes --deep $(PERCENT) $(ARGS)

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
	$(BIN)/python -m benchmarks --write $(ARGS)

notebooks: $(VENV)/.installed-dev
	$(BIN)/python example_notebooks/refresh.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Spa needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

# PySpark warns of pandas 3, and the tour should open with no warning.
$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e . 'pandas<3'
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $(VENV)/.installed $@

# With it, the tests' JVMs start sooner. They pass without it.
$(CLASS_ARCHIVE): $(VENV)/.installed-dev
	rm -f $@
	-$(BIN)/python tests/quick_spark/class_archive.py

labextension/node_modules: labextension/package-lock.json
	cd labextension && npm ci
	touch $@
