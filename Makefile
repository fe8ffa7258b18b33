PYTHON ?= python3
VERSION := $(shell cat .python-version)
BIN := .venv/bin
UV := .uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --only-binary :all: --constraints constraints.txt

.PHONY: demo test lint benchmark gpu upgrade

demo: .venv/.package
	$(BIN)/pointweave demo

test: .venv/.dev
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

benchmark: .venv/.bench
	$(INSTALL) --no-deps openvino  # Its one other dependency is telemetry.
	$(BIN)/python benchmarks/networks.py

# It installs nothing: a GPU machine has its own PyTorch, and may have no network.
gpu:
	PYTHON=$(PYTHON) benchmarks/gpu.sh

# CUDA's libraries are left open, as each build of PyTorch names its own.
upgrade: | $(UV)
	printf 'openvino\nuv\n' | $(UV) pip compile --quiet --python-version $(VERSION) --only-binary :all: \
	    --all-extras --no-header --no-annotate pyproject.toml - >.uv/latest.txt
	{ echo '# The versions that the make targets install. `make upgrade` renews them.'; \
	  grep -vE '^(nvidia|cuda)-' .uv/latest.txt; } >constraints.txt

# Any Python can install uv. It runs in another folder, where pyenv does not insist on .python-version.
$(UV):
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet --only-binary :all: --constraint constraints.txt uv

# An environment of another Python, or whose Python has gone, is made again. uv downloads the version if need be.
ifneq ($(shell $(BIN)/python$(VERSION) -c 'print(1)' 2>/dev/null),1)
.PHONY: .venv/.python
endif
.venv/.python: | $(UV)
	$(UV) venv --quiet --clear --python $(VERSION) .venv
	touch $@

# PyTorch's own index has the build that fits the machine, which with no GPU spares gigabytes of CUDA.
.venv/.torch: .venv/.python constraints.txt | $(UV)
	@echo 'Installing PyTorch and the other libraries in .venv'
	$(INSTALL) --torch-backend auto torch 2>/dev/null || $(INSTALL) torch
	touch $@

.venv/.package: .venv/.torch pyproject.toml | $(UV)
	$(INSTALL) --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.torch pyproject.toml | $(UV)
	$(INSTALL) --editable '.[$*]'
	touch $@
