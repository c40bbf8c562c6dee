PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --durations 10

.PHONY: install demo test test-quick test-faults test-gpu test-arm test-versions lint wheel bench

install: .venv/installed

demo: .venv/installed
	$(BIN)/edgeproof demo

test: .venv/installed-dev
	tests/environments.sh
	$(PYTEST)

# The logic that needs no server, browser or training.
QUICK := $(addprefix tests/,comparing data images metrics stats study system verdict production/test_field.py \
	production/test_succession.py explain/test_robustness.py scheduler/test_plan.py)
test-quick: .venv/installed-dev
	$(PYTEST) $(QUICK) --ignore-glob '*_run*.py' --ignore-glob '*/test_command.py' \
		-k 'not test_copies.py and not test_error_rates.py and not before_any_work'

test-faults: .venv/installed-dev
	$(PYTEST) -m slow

# On a Jetson that setup.sh has set up: make test-gpu BIN=/opt/edgeproof/bin
test-gpu: $(if $(filter .venv/bin,$(BIN)),.venv/installed)
	$(BIN)/python -m tests.gpu.check

test-arm: .venv/installed-dev
	tests/environments.sh
	tests/arm.sh
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m arm --durations 5 tests/remote/test_arm.py

test-versions:
	tests/versions.sh lowest
	tests/versions.sh newest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/installed-dev
	tests/wheel.sh

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.performance $(or $(DATA),$(error Name the grocery50 folder: make bench DATA=path)) $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@ .venv/installed
