# Each target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PIP := $(BIN)/python -m pip install --quiet

# cuda12 or cuda13, whichever the NVIDIA driver runs; nothing without one.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p' | head -n 1)
CUDA := $(if $(DRIVER),$(if $(filter 11 12,$(DRIVER)),cuda12,cuda13))
# The tests compile every CUDA plan, which needs NVRTC but no GPU.
NVRTC := $(or $(CUDA),$(if $(filter Linux,$(shell uname -s)),cuda13))
comma := ,
with = $(if $(1),$(comma)$(1))

.PHONY: demo test test-slow test-platforms lint bench

demo: $(VENV)/.demo
	$(BIN)/manyfit circle examples/data/coins.csv --by coin --format table --plot coins.png
	@echo "The picture is coins.png."

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

test-slow: $(VENV)/.test
	$(BIN)/python -m pytest -q -m slow

test-platforms: | $(BIN)/python
	PYTHON=$(BIN)/python tests/platforms/run.sh

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(CASES)

.PHONY: docs
docs: $(VENV)/.docs
	$(BIN)/python docs/reference.py build/reference
	@echo "The reference is build/reference/index.html."

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "manyfit needs Python 3.11 or later; set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: EXTRAS = plot$(call with,$(CUDA))
$(VENV)/.test: EXTRAS = test$(call with,$(NVRTC))
$(VENV)/.lint: EXTRAS = lint
$(VENV)/.bench: EXTRAS = bench$(call with,$(CUDA))
$(VENV)/.docs: EXTRAS = docs
$(VENV)/.demo $(VENV)/.test $(VENV)/.lint $(VENV)/.bench $(VENV)/.docs: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[$(EXTRAS)]"
	@touch $@
