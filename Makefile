PYTHON ?= python3
VENV ?= .venv
GPU_PYTHON ?= >=3.12
BIN := $(VENV)/bin
export TF_CPP_MIN_LOG_LEVEL ?= 2

.PHONY: benchmarks demo ecosystem lint test
.PHONY: test-accelerator test-gpu-compile test-install test-long test-versions

demo: $(VENV)/installed
	$(BIN)/python examples/demo.py

test: $(VENV)/installed
	$(BIN)/pytest -q -n 2

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/installed
	$(BIN)/python -m benchmarks $(ARGS)

# The longer suites. All but the first two build environments of their own.
test-long: $(VENV)/installed
	$(BIN)/pytest -q -n 2 -m long

test-accelerator: $(VENV)/installed
	$(BIN)/python -m tests.gpu $(ARGS)

test-install: $(VENV)/installed
	UV=$(BIN)/uv tests/installs.sh

test-versions: $(VENV)/installed
	UV=$(BIN)/uv tests/versions.sh $(ARGS)

test-gpu-compile: .venv-gpu-compile/installed
	JAX_PLATFORMS=cpu .venv-gpu-compile/bin/pytest -q -n 2 -m gpu_compile tests/gpu $(ARGS)

.venv-gpu-compile/installed: $(VENV)/installed tests/gpu/requirements.txt
	$(BIN)/uv venv --quiet --allow-existing --python '$(GPU_PYTHON)' .venv-gpu-compile
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-gpu-compile/bin/python \
		--editable . pytest pytest-xdist --requirement tests/gpu/requirements.txt
	touch $@

ecosystem: .venv-ecosystem/installed
	.venv-ecosystem/bin/python -m tests.ecosystem $(ARGS)

.venv-ecosystem/installed: $(VENV)/installed tests/ecosystem/requirements.txt
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-ecosystem
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-ecosystem/bin/python \
		--editable . --requirement tests/ecosystem/requirements.txt
	touch $@

$(VENV)/installed: setup.cfg setup.py pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	$(BIN)/python -m compileall -q decomposition_library eager_hooks tfr_expand
	touch $@
