# Each target first sets up what it needs in .venv. ARGS goes to its command: make test ARGS="-k friction".
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

KERNELS := $(shell find kernels -name '*.cuh' -o -name '*.h' -o -name '*.cpp')
GENERATORS := tools/build_kernels.py $(shell find kernels/solvers -name '*.py') kernels/codegen.py kernels/program.py \
              kernels/step.py kernels/cpu/compiler.py $(addprefix tensors/,fields.py flags.py schema.py) \
              $(wildcard tensors/*records.py)

.PHONY: setup demo view test lint docs bench sanitize soak check-packages gpu-check gpu-kernels
.DELETE_ON_ERROR:

setup: .venv/built

demo: setup
	$(BIN)/python -m ovphysx demo $(ARGS)

view: setup .venv/has-view
	$(BIN)/python -m ovphysx view $(ARGS)

test: setup .venv/has-test .venv/has-cupy .venv/has-suite
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

# The tutorials are checked against PyTorch's and JAX's own annotations, and the manual's hooks against MkDocs's.
lint: setup .venv/has-lint .venv/has-test .venv/has-docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m mypy -p ovphysx
	$(BIN)/python -m mypy tools tutorials
	@echo clang-format --dry-run --Werror kernels
	@$(BIN)/clang-format --dry-run --Werror $(KERNELS)

docs: .venv/has-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build $(ARGS)

bench: setup .venv/has-test .venv/has-cupy
	$(BIN)/python -m pytest tests/benchmarks --benchmark-only $(ARGS)

sanitize: setup .venv/has-test
	$(BIN)/python -m tools.sanitize $(ARGS)

soak: setup .venv/has-test
	$(BIN)/python -m tests.reliability.soak $(ARGS)

check-packages: .venv/can-build
	$(BIN)/python -m tools.check_packages $(ARGS)

gpu-check: setup .venv/has-test .venv/has-cupy
	$(BIN)/python -m tools.gpu_check $(ARGS)

gpu-kernels: setup .venv/has-cupy
	$(BIN)/python -m tools.gpu_kernels $(ARGS)

# An environment whose interpreter no longer starts is made anew; any other is kept.
ifneq ($(shell $(BIN)/python -c 'print("starts")' 2>/dev/null),starts)
.PHONY: .venv/pyvenv.cfg
endif
.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear --without-pip .venv

# Installs a list from pyproject.toml by itself: `pip install -e ".[test]"` would build the kernels again.
define install
@$(BIN)/python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)$(1), sep="\n")' <pyproject.toml >$@.txt
$(PIP) --requirement $@.txt
endef

.venv/can-build: pyproject.toml .venv/pyvenv.cfg
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip --default-pip >/dev/null
	$(call install,["build-system"]["requires"]) cmake ninja
	@touch $@

# With the build tools in the environment, a rebuild compiles only what changed.
.venv/built: .venv/can-build CMakeLists.txt $(KERNELS) $(GENERATORS)
	@echo "Compiling the kernels, which takes a minute or two"
	$(PIP) --no-build-isolation --editable .
	@touch $@

.venv/has-%: pyproject.toml .venv/pyvenv.cfg | .venv/built
	$(call install,["project"]["optional-dependencies"]["$*"])
	@touch $@

# The tests read only its models, and its dependencies would have to be compiled on the newest Pythons.
.venv/has-suite: .venv/has-test
	$(PIP) --no-deps "dm-control>=1.0.54"
	@touch $@

# CuPy's builds overwrite each other, so the one that is there stays. Otherwise the driver, or its absence, chooses.
HAS_CUDA12 = $(wildcard .venv/lib/*/site-packages/cupy_cuda12x-*)
DRIVER_CUDA = $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p')
CUPY_EXTRA = $(if $(HAS_CUDA12)$(filter 12,$(DRIVER_CUDA)),cuda12,$(if $(DRIVER_CUDA),cuda13,test-no-gpu))

.venv/has-cupy: .venv/has-test
	$(call install,["project"]["optional-dependencies"]["$(CUPY_EXTRA)"])
	@touch $@
