PYTHON ?= python3
VENV ?= .venv
STORE ?= outputs
# On Linux: cpu, cuda (the build that suits the NVIDIA driver) or cuda12. auto is cuda if there is a GPU.
TORCH = auto
BIN := $(VENV)/bin
READY := $(VENV)/.installed

# Through the environment, so that the shell never reads a folder's name as code.
export ICL_STORE := $(value STORE)
unexport STORE

# `make plan scale=paper` means `make plan ARGS=scale=paper`; make alone would ignore the first.
typed = $(if $(filter command,$(origin $1)),'$(subst ','\'',$1=$(value $1))')
OVERRIDES = $(strip $(foreach name,$(filter-out ARGS PYTHON STORE TORCH VENV,$(.VARIABLES)),$(call typed,$(name))))
PAPER = $(BIN)/python launch/train.py experiment=all 'store=$${oc.env:ICL_STORE}' $(OVERRIDES) $(ARGS)

.PHONY: run paper plan figures dashboard test test-gpu test-hub test-slurm lint bench install again

run: $(READY)
	$(BIN)/python launch/train.py -m noise=gaussian,uniform sigma_train=0,0.2,0.6 \
		task.dim=5 train.steps=600 'store=$${oc.env:ICL_STORE}' $(OVERRIDES) $(ARGS)
	$(BIN)/python launch/figures.py --store "$$ICL_STORE"

paper: $(READY)
	$(PAPER)

plan: $(READY)
	$(PAPER) --plan

figures: $(READY)
	$(BIN)/python launch/figures.py --store "$$ICL_STORE" $(ARGS)

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# Checks a GPU against the CPU.
test-gpu: $(READY)
	$(BIN)/python -m pytest tests/devices -m gpu

# Downloads 270 MB from Hugging Face, once.
test-hub: $(READY)
	$(BIN)/python -m pytest tests/models -m hub

# As root, with Debian's slurm-wlm and munge installed.
test-slurm: $(READY)
	$(BIN)/python -m pytest tests/slurm -m slurm

dashboard: $(READY)
	$(BIN)/python launch/dashboard.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

install: $(READY)

# Also when TORCH is given, or the venv's Python is no longer a supported one.
AGAIN := $(filter-out auto,$(TORCH))$(shell sh launch/install.sh --is-fit '$(VENV)' || echo unfit)

$(READY): pyproject.toml constraints.txt $(if $(AGAIN),again)
	@sh launch/install.sh '$(PYTHON)' '$(VENV)' '$(TORCH)'
	@touch $@
