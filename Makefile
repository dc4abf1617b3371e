PYTHON ?= python3
BIN := .venv/bin
# Progress, as one dot for each line of output. Errors still show.
DOTS := { while read -r line; do printf .; done; echo; }
# The tests start Python hundreds of times, and each would compile the whole project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench generate install demo test test-long test-faults test-containers quick lint lock

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Forestay needs Python 3.11 or newer, and $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)."; \
		echo "Install one and name it, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "$(PYTHON) cannot make virtual environments: its venv or ensurepip module is missing."; \
		echo "On Debian and Ubuntu: sudo apt-get install python3-venv"; exit 1; } >&2
	@echo "Installing Forestay and its development tools into .venv. The first time takes about a minute."
	@rm -f $@
	@$(PYTHON) -m venv .venv
	@{ $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt \
		--editable '.[dev]' && touch $@; } | $(DOTS)
	@test -e $@

# Bring constraints.txt in line with pyproject.toml. To move pins forward too: make lock ARGS=--upgrade
# uv gets an environment of its own, because `make install` fails while the two files disagree.
lock:
	$(PYTHON) -m venv .venv/uv
	.venv/uv/bin/python -m pip install --quiet --disable-pip-version-check --upgrade uv
	.venv/uv/bin/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file constraints.txt $(ARGS)

# For instance: make demo ARGS='--driver control-plane --dir /tmp/demo'
demo: install
	@$(BIN)/python -m examples.demo $(ARGS)

# First the tests that need the cluster to themselves, beside those that need none. Then the rest, side by side.
test: install
	$(BIN)/pytest --numprocesses 2 -m '(exclusive or not cluster) and not long'
	$(BIN)/pytest --numprocesses 4 -m 'cluster and not exclusive and not long'

test-long: install
	$(BIN)/pytest --numprocesses 2 -m '(exclusive or not cluster) and long' --ignore tests/faults --ignore tests/containers
	$(BIN)/pytest --numprocesses 4 -m 'cluster and not exclusive and long' --ignore tests/faults --ignore tests/containers

# The installation in pods, under load, through every fault. It needs root, or FORESTAY_TEST_DRIVER=kind.
test-faults: install
	$(BIN)/pytest tests/faults

# The Containerfile and the kind driver, with a Podman of the tests' own. It needs root, and no registry.
test-containers: install
	$(BIN)/pytest tests/containers

# For instance: make bench ARGS='api --rounds 5'
bench: install
	@$(BIN)/python -m benchmarks $(ARGS)

quick: install
	$(BIN)/pytest --numprocesses 2 -m 'not cluster' --ignore tests/containers

# docs/reference.md from the models, manifests/forestay.yaml from the chart,
# docs/performance.svg from its page, and the classes of etcd's messages from their .proto file.
generate: install
	$(BIN)/python -m grpc_tools.protoc --proto_path=storage --python_out=storage --pyi_out=storage messages.proto
	$(BIN)/python -m forestay.cli.reference
	$(BIN)/python -m forestay.install.plain
	$(BIN)/python -m benchmarks.chart

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --package forestay --package examples
	$(BIN)/lint-imports --no-logo
