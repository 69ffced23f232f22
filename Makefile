PYTHON ?= python3
BIN := .venv/bin
PIN := uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make requirements" pyproject.toml --extra pacs --extra postgres

.PHONY: run test lint requirements

run: .venv/installed
	$(BIN)/flask run

# Many tests wait on a server, so there are more workers than the two cores that they need. Idle threads would spin.
test: .venv/dev-installed
	TF_NUM_INTRAOP_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs uv.
requirements:
	$(PIN) --output-file requirements.txt
	$(PIN) --extra gpu --constraint requirements.txt --output-file requirements-gpu.txt

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -m groundglass.system
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet --requirement requirements.txt --editable ".[dev]"
	touch $@
