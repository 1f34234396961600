# Thin calls to the policybench command. `make help` lists them.

PYTHON ?= python3
VENV ?= .venv
# More arguments for installing PyTorch, such as the index of its CPU builds: see the README.
TORCH_ARGS ?=

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
POLICYBENCH := $(BIN)/policybench

# $(call one,--flag,VALUE) passes a value as one word, $(call many,...) as several; none if empty.
quote = '$(subst ','\'',$(1))'
one = $(if $(2),$(1) $(call quote,$(2)))
comma := ,
many = $(if $(2),$(1) $(foreach word,$(subst $(comma), ,$(2)),$(call quote,$(word))))
NARROW = $(call many,--algorithms,$(ALGORITHMS)) $(call many,--tasks,$(TASKS)) $(call one,--jobs,$(JOBS))
BENCH_SUITE = $(or $(SUITE),quick)
SUITE_NAME = $(basename $(notdir $(BENCH_SUITE)))

.DEFAULT_GOAL := help
.PHONY: help setup bench test lint regress baseline report reproduce calibrate theory speed \
	speed-updates fuzz check-algorithms kill-test portability install-check constraints

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "  %-14s %s\n", $$1, $$2}'

setup: $(VENV)/.installed ## Create .venv; every other target does so when needed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) $(TORCH_ARGS) torch
	$(INSTALL) --editable .
	touch $@

$(VENV)/.extra-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@

bench: setup ## Run a suite and report on it [SUITE ALGORITHMS TASKS SEEDS STEPS JOBS ARGS]
	$(POLICYBENCH) bench $(call quote,$(BENCH_SUITE)) $(NARROW) $(call one,--seeds,$(SEEDS)) $(call one,--steps,$(STEPS)) $(ARGS)

test: $(VENV)/.extra-dev ## Run the tests [ARGS]
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/.extra-dev ## Run ruff, strict mypy and the check of the import order
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

regress: setup ## Is the working tree worse than a commit or a baseline? [BASE SUITE ALGORITHMS TASKS JOBS ARGS]
	$(POLICYBENCH) regress $(call one,--base,$(BASE)) $(call one,--suite,$(SUITE)) $(NARROW) $(ARGS)

baseline: setup ## Run a suite, and rewrite its committed tables in results/ [SUITE JOBS]
	$(POLICYBENCH) bench $(call quote,$(BENCH_SUITE)) $(call one,--jobs,$(JOBS)) --no-report
	$(POLICYBENCH) baseline $(call quote,results/runs/$(SUITE_NAME)) --out $(call quote,results/$(SUITE_NAME))

report: setup ## Rebuild reports/ from results/, with no training [ARGS]
	$(POLICYBENCH) report results/quick --out reports/quick --title 'The quick suite' --figure reports/quick.toml
	$(POLICYBENCH) report results/classic --out reports/classic --title 'The classic suite' --figure reports/classic.toml
	$(POLICYBENCH) report results/mujoco --out reports/mujoco --title 'The mujoco suite' --figure reports/mujoco.toml
	$(POLICYBENCH) theory --out reports/theory
	$(POLICYBENCH) reproduce --from-saved $(ARGS)
	$(BIN)/python -m policybench.benchmarks.atlas_points

reproduce: setup ## Rerun published experiments and judge their claims [CLAIM JOBS ARGS]
	$(POLICYBENCH) reproduce $(call many,,$(CLAIM)) $(call one,--jobs,$(JOBS)) $(ARGS)

calibrate: setup ## Measure how often the verdicts and intervals are wrong [SOURCES ARGS]
	$(POLICYBENCH) calibrate $(call many,,$(SOURCES)) $(ARGS)

theory: setup ## Check the theory against exact answers [ARGS]
	$(POLICYBENCH) theory $(ARGS)

speed: $(VENV)/.extra-speed ## Time us against other libraries; needs an idle machine [ARGS]
	$(BIN)/python -m policybench.benchmarks.speed $(ARGS)

speed-updates: $(VENV)/.extra-dev ## Time the tests' updates by default and plain; needs an idle machine
	PYTHONPATH=tests/helpers $(BIN)/python tests/training/fast/time_updates.py

fuzz: $(VENV)/.extra-dev ## Compare 3,000 generated updates, replayed and plain
	POLICYBENCH_TEST_UPDATES=3000 $(BIN)/pytest --numprocesses auto --quiet tests/training/fast/test_random_updates.py

portability: setup ## Repeat the pinned runs natively, with AVX2 kernels and under qemu
	$(BIN)/python -m policybench.benchmarks.portability results/portability

check-algorithms: $(VENV)/.extra-dev ## Run `check` on all algorithms, also the four largest
	POLICYBENCH_TEST_LARGE=1 $(BIN)/pytest --numprocesses auto tests/checking/test_check.py -k every_algorithm

kill-test: $(VENV)/.extra-dev ## Kill a suite 50 times, and every algorithm on both paths
	POLICYBENCH_TEST_KILLS=50 $(BIN)/pytest tests/running/test_interruptions.py -k kill

install-check: $(VENV)/.extra-dev ## Install a wheel and a git URL outside the checkout, and use them
	PYTHON=$(PYTHON) bash .ci/install-check $(BIN)/python $(TORCH_ARGS)

constraints: $(VENV)/.extra-dev $(VENV)/.extra-speed ## Pin the versions now installed
	echo '# The versions behind the committed results. `make constraints` writes this file.' > constraints.txt
	$(BIN)/python -m pip list --format freeze --exclude policybench --exclude pip --exclude setuptools | sed 's/+.*//' >> constraints.txt
