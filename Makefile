VENV ?= .venv
CONFIG ?= classify
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# DATA reaches the command through the environment, so spaces, quotes and $ in a path stay text.
override DATA := $(value DATA)
override CONFIG := $(value CONFIG)
export DATA CONFIG
INPUT = "$$CONFIG" $${DATA:+"data.source=$$DATA"} $(ARGS)

.PHONY: submit test-slow test-exports test-cluster help install demo shards dry-run sweep ui test lint quality bench

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## /{printf "  %-13s %s\n", $$1, $$2}' Makefile

install: $(INSTALLED) ## make .venv and install sweepkit into it

$(INSTALLED): pyproject.toml constraints.txt .python-version
	@infra/make-venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]' >&2
	@touch $@

demo: $(INSTALLED) ## a real sweep on built-in images
	@$(BIN)/sweepkit demo
	@echo "To open MLflow from this checkout: make ui"

shards: $(INSTALLED) ## check, split and pack: CONFIG=classify DATA=folder
	@$(BIN)/sweepkit shard $(INPUT)

dry-run: $(INSTALLED) ## a few batches through every stage: CONFIG=... DATA=...
	@$(BIN)/sweepkit train $(INPUT) --dry-run

sweep: $(INSTALLED) ## the search: CONFIG=... DATA=... ARGS='KEY=VALUE ...'
	@$(BIN)/sweepkit sweep $(INPUT)

submit: export WORDS := $(value ARGS)
submit: export CLUSTER ?= infra/machines.yaml
unexport ARGS
submit: $(INSTALLED) ## the search on a cluster: CLUSTER=infra/aws.yaml, and as for sweep
	@$(BIN)/python infra/send.py

ui: $(INSTALLED) ## MLflow's UI
	@$(BIN)/sweepkit ui

test: $(INSTALLED) ## the quick tests
	$(BIN)/pytest -m "not slow and not exports" $(ARGS)

test-slow: $(INSTALLED) ## the slow tests, such as every family of timm
	$(BIN)/pytest -m slow $(ARGS)

test-exports: $(INSTALLED) ## the ONNX export of every family of timm; most of an hour
	$(BIN)/pytest -m exports $(ARGS)

test-cluster: $(INSTALLED) .tools/bin/weed ## the tests on real servers and nodes; needs root
	tests/cluster/isolated $(BIN)/pytest -p no:cacheprovider tests/cluster $(ARGS)

.tools/bin/weed:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --channel conda-forge \
	  seaweedfs=4.09 docker-compose

lint: $(INSTALLED) ## ruff, mypy and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

quality: $(INSTALLED) ## accuracy on real data: DATA=folder
	@$(BIN)/python -m benchmarks.quality "$$DATA" $(ARGS)

bench: $(INSTALLED) ## sweep times beside two peers: DATA=folder
	@$(BIN)/python -m benchmarks.sweeps "$$DATA" $(ARGS)
