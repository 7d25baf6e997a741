PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile
INSTALLED := .venv/.installed
TRITON := .tools/bin/tritonserver

# Packages are installed without bytecode, so each must be able to cache its own.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-full lint lock wheel-check image-check gpu-check bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) cython setuptools
	$(PIP) --no-build-isolation pydensecrf2 # The Cython that it asks for is too old for this Python.
	$(PIP) --editable ".[dev]"
	touch $@

$(TRITON): tools/triton/install tools/triton/backend.py
	tools/triton/install

demo: install
	$(BIN)/python -m segwright.demo $(if $(DATA),"$(DATA)")

test: install
	$(BIN)/python -m pytest -m "not slow" -n auto --maxprocesses 4 --dist worksteal $(ARGS)

test-slow: install $(TRITON)
	$(BIN)/python -m pytest -m slow $(ARGS)

test-full: test test-slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

lock: install
	tools/lock $(ARGS)

wheel-check: install
	PYTHON=$(PYTHON) tools/check-wheel

image-check:
	$(PYTHON) -m tools.replay_images $(ARGS)

# The two builds of ONNX Runtime overwrite each other, so the GPU's has an environment of its own.
.venv-gpu/.installed: pyproject.toml deploy/locks/trainer-gpu.txt
	test -x .venv-gpu/bin/pip || $(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install --quiet --constraint deploy/locks/trainer-gpu.txt --editable ".[gpu,train]"
	touch $@

gpu-check: .venv-gpu/.installed
	.venv-gpu/bin/python -m tools.gpu_check $(ARGS)

bench: install $(TRITON)
	benchmarks/install-peers
	$(BIN)/python -m benchmarks $(ARGS)
