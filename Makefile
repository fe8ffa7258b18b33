PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test lint benchmark gpu

demo: .venv/.package
	$(BIN)/pointweave demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

benchmark: .venv/.bench
	$(BIN)/python -m pip install --constraint constraints.txt --no-deps openvino  # Its one other dependency is telemetry.
	$(BIN)/python benchmarks/networks.py

# It installs nothing: a GPU machine has its own PyTorch, and may have no network.
gpu:
	PYTHON=$(PYTHON) benchmarks/gpu.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.package: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
