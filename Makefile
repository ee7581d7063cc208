# make train-ear [DATASET=videos] [DATA=folder] [HARDWARE=dual-v100] [ARGS="--seed 1"]
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# A path reaches the command through the environment, so that its spaces and quotes stay as they are.
export ROADRISK_DATA := $(value DATA)

.PHONY: help install test lint bench check-gpu

help:
	@echo "make install     create $(VENV) and install roadrisk into it, with the torch for this machine's GPUs"
	@echo "make train-ear   train, test and report; any recipe; takes DATASET=, DATA=, HARDWARE= and ARGS="
	@echo "make sweep-NAME  regenerate a paper's table, such as sweep-ear-modules; takes the same"
	@echo "make test        run the tests"
	@echo "make lint        run ruff, mypy and import-linter"
	@echo "make check-gpu   check every model family on this machine's GPU"
	@echo "make bench       run the benchmarks"

install: $(INSTALLED)

# Asked for by name, it always runs, since the GPUs or their driver may have changed.
.PHONY: again
$(INSTALLED): pyproject.toml constraints.txt $(if $(filter install,$(MAKECMDGOALS)),again)
	$(PYTHON) -m venv $(VENV)
	rm -f $@
	$(BIN)/python install.py --dev $(if $(TORCH_BUILD),--build $(TORCH_BUILD))
	touch $@

OPTIONS = $(if $(DATASET),--dataset $(DATASET)) $(if $(value DATA),--data.root "$$ROADRISK_DATA") $(if $(HARDWARE),--hardware $(HARDWARE)) $(ARGS)

train-%: $(INSTALLED)
	$(BIN)/roadrisk train $* $(OPTIONS)

sweep-%: $(INSTALLED)
	$(BIN)/roadrisk sweep $* $(OPTIONS)

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-gpu: $(INSTALLED)
	$(BIN)/python -m tests.check_gpu $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)
