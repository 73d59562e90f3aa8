# PYTHON=python3.12 chooses the Python. Without it, any supported one on PATH is taken.
# GPU=1 takes a build of torch with CUDA. Without it, Linux gets the far smaller CPU build.
JOBS ?= 2
# The files that a test target runs, such as TESTS=tests/kernels. It runs them all by default.
TESTS :=
# The devcontainer keeps an environment of its own, apart from the host's.
VENV := $(or $(KITLIB_VENV),.venv)
BIN := $(VENV)/bin
# nbval's default is to wait 2,000 s for a kernel that has crashed.
NBVAL := --nbval-current-env --nbval-sanitize-with tests/nbval.cfg --nbval-cell-timeout 600
# Idle OpenMP threads spin by default, which starves the other test workers.
PYTEST = OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest
# Whole files go to each worker, because a notebook's cells must run in order.
PARALLEL := -n $(JOBS) --dist loadfile
BOOTSTRAP := $(or $(PYTHON),python3) -I kitlib/bootstrap.py $(if $(PYTHON),--python $(PYTHON)) \
	$(if $(filter 1,$(GPU)),--gpu)
ADD_EXTRA := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: lab setup setup-lowest setup-newest test test-notebooks test-lax test-lowest test-newest \
	test-newest-python test-no-triton test-portable test-fresh test-gpu-stand-in \
	test-platforms test-history test-browser test-wheel test-install \
	test-models test-slow test-long test-released lint record record-speeds site

lab: setup
	$(BIN)/kitlib lab $(ARGS)

setup:
	@$(BOOTSTRAP) $(VENV)

setup-lowest:
	@$(BOOTSTRAP) --lowest $(VENV)-lowest

setup-newest:
	@$(BOOTSTRAP) --newest $(VENV)-newest

test: setup
	$(PYTEST) $(PARALLEL) --nbval $(NBVAL) $(TESTS)

test-notebooks: setup
	$(PYTEST) --nbval $(NBVAL) $(or $(TESTS),notebooks)

# For a torch other than the pinned one: the notebooks must run, but their outputs may differ.
test-lax: setup
	$(PYTEST) $(PARALLEL) --nbval-lax $(NBVAL) $(TESTS)

test-lowest: BIN := $(VENV)-lowest/bin
test-lowest: setup-lowest
	$(PYTEST) $(PARALLEL) --nbval-lax $(NBVAL) $(TESTS)

test-newest: BIN := $(VENV)-newest/bin
test-newest: setup-newest
	$(PYTEST) $(PARALLEL) --nbval-lax $(NBVAL) $(TESTS)
	$(BIN)/kitlib passes --unneeded

# The tests of what reads bytecode, frames or tracebacks, which change with each version of Python.
BY_PYTHON := tests/programs tests/process/test_live_code.py tests/process/test_runner.py \
	tests/diagnose/source/test_coverage.py tests/workshop/drills/test_mistakes.py
test-newest-python: setup
	$(ADD_EXTRA) '.[platforms]'
	$(BIN)/python tests/platforms/newest_python.py $(VENV)-python
	$(VENV)-python/bin/python -m pytest $(or $(TESTS),$(BY_PYTHON))

test-no-triton: setup
	$(PYTEST) $(PARALLEL) --nbval $(NBVAL) --no-triton -rsfE $(TESTS)

# Without all that a Mac lacks: Triton, x86's vector instructions, the old releases and a safe fork.
test-portable: export KITLIB_FRESH_PROCESS := 1
test-portable: export ATEN_CPU_CAPABILITY := default
test-portable: export CONDA_SUBDIR := osx-arm64
test-portable: test-no-triton

# The notebooks that check and review in child processes: each job in a fresh one, as on a Mac, and
# forked from a server that sees a GPU.
test-fresh: export KITLIB_FRESH_PROCESS := 1
test-gpu-stand-in: export PYTHONPATH := $(CURDIR)/tests/platforms/gpu_stand_in
test-fresh test-gpu-stand-in: setup
	$(PYTEST) --nbval $(NBVAL) $(or $(TESTS),$(wildcard notebooks/0[78]_*.ipynb))

test-platforms: setup
	$(ADD_EXTRA) '.[platforms]'
	$(PYTEST) -n $(JOBS) -m platforms $(or $(TESTS),tests/platforms)

test-long: setup
	$(ADD_EXTRA) '.[nbgrader]'
	$(PYTEST) -n $(JOBS) -m long $(or $(TESTS),tests)

test-history test-browser test-wheel test-install test-released: test-%: setup
	$(PYTEST) -m "$* and not slow" $(or $(TESTS),tests)

test-slow: setup
	$(PYTEST) -m slow $(or $(TESTS),tests)

test-models: setup
	$(ADD_EXTRA) '.[models]'
	$(PYTEST) -m models $(or $(TESTS),tests)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

record: setup
	$(BIN)/python -m kitlib.workshop.publish.record

record-speeds: setup
	$(BIN)/python -m kitlib.workshop.speeds

site: setup
	$(BIN)/kitlib site site
