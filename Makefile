# DGL has wheels for Python 3.11 and 3.12 only.
SUPPORTED := import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])
PYTHON ?= $(shell for p in python3 python3.11 python3.12; do $$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install demo test check bench lock

install: .venv/.dev

demo: .venv/.base
	$(BIN)/python -m compat_lit.train

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ONLY)

# Pin what is installed. Torch pins its own CUDA libraries, and pyproject.toml pins DGL by Python version.
lock: .venv/.dev .venv/.bench
	$(BIN)/python -m pip freeze --exclude-editable | grep -viE '^(dgl|nvidia|cuda|triton)' > constraints.txt

$(BIN)/python:
	@$(or $(PYTHON),false) -c '$(SUPPORTED)' || { echo "compat-lit needs Python 3.11 or 3.12, since DGL has no wheel for newer ones. Install one, or name it: make PYTHON=/path/to/python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv; torch is a few gigabytes."
	$(INSTALL) .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.base
	$(INSTALL) '.[$*]'
	@touch $@
