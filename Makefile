# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-backends test-versions quick lint docs benchmarks

demo: .venv/demo.stamp
	$(BIN)/d2s run -v 2 --code-level all examples/paddle_model.py

# Three workers keep two cores busy, since many tests wait for another process.
test: lint
	.ci/programs
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

quick: lint
	$(BIN)/pytest -n 3 -m "not engine and not system and not slow"

test-backends: .venv/dev.stamp
	$(BIN)/pytest tests/backends/test_*.py

test-versions: .venv/dev.stamp
	$(BIN)/python tests/versions.py

docs: .venv/dev.stamp
	$(BIN)/python docs/generate.py

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/dev.stamp
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.stamp: pyproject.toml d2s_logging/_app/auto.pth d2s_logging/_app/pytest_plugin.py d2s_logging/_app/startup.py | $(BIN)/pip
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --editable . --group $*
	$(if $(filter dev,$*),$(BIN)/pip install --quiet --no-deps --group without-pins)
	touch $@
