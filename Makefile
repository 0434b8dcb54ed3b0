BIN := .venv/bin
INSTALLED := .venv/.installed
UV := $(shell command -v uv || echo .uv/bin/uv)
# Python normally caches bytecode on first import. If that is disabled, compile it at install time.
UV_INSTALL := $(UV) pip install --quiet $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
PIP_INSTALL_UV := -m pip install --quiet --constraint "$(CURDIR)/constraints.txt" uv
SUPPORTED_PYTHONS := $(shell sed -n 's/^requires-python = "\([^"]*\)".*/\1/p' pyproject.toml)

.PHONY: install system-packages smoke test test-unit test-quick test-slurm test-oldest chaos
.PHONY: check docs build bench bench-library gpu-check

install: $(INSTALLED) system-packages

# Runs outside the checkout, where .python-version would make pyenv's python3 require that version.
# Debian's python3 may have pip but no venv module.
.uv/bin/uv:
	cd / && if python3 -m venv --clear "$(CURDIR)/.uv"; then "$(CURDIR)/.uv/bin/python" $(PIP_INSTALL_UV); \
	  else python3 $(PIP_INSTALL_UV) --upgrade --target "$(CURDIR)/.uv"; fi

# uv finds or downloads the version in .python-version. If it can do neither, any supported
# version is used. PYTHON=VERSION or PYTHON=PATH selects another interpreter.
.venv/bin/python .venv-oldest/bin/python: %/bin/python: | $(UV)
ifdef PYTHON
	$(UV) venv --clear --python "$(PYTHON)" $*
else
	$(UV) venv --clear $* || $(UV) venv --clear --python '$(SUPPORTED_PYTHONS)' $*
endif

$(INSTALLED): pyproject.toml constraints.txt | $(UV) .venv/bin/python
	$(UV_INSTALL) --python .venv --constraint constraints.txt --editable '.[cpu,notify,slurm,dev]'
	touch $@

# GIFs need OpenGL, which Mesa provides on a headless machine. Training works without it.
system-packages:
	@scripts/apt-install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri || true

smoke: install
	$(BIN)/queue run skills.yaml --profile smoke

test: install
	@command -v chromium chromium-browser google-chrome >/dev/null || scripts/apt-install chromium
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-unit: $(INSTALLED)
	$(BIN)/pytest tests/unit

test-quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 -m 'not slow' --ignore tests/e2e/scheduler

test-slurm: $(INSTALLED)
	@command -v slurmctld >/dev/null || scripts/apt-install slurm-wlm munge
	$(BIN)/pytest tests/e2e/slurm

.venv-oldest/.installed: pyproject.toml constraints-oldest.txt | $(UV) .venv-oldest/bin/python
	$(UV_INSTALL) --python .venv-oldest --constraint constraints-oldest.txt --editable . pytest pytest-xdist
	touch $@

test-oldest: .venv-oldest/.installed
	.venv-oldest/bin/pytest tests/e2e/oldest tests/e2e/scheduler/test_failure_recovery.py

chaos: $(INSTALLED)
	CHAOS_KILLS=1000 $(BIN)/pytest -s tests/e2e/scheduler/test_chaos.py

check: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python scripts/manifest_reference.py

build: $(INSTALLED)
	rm -rf dist
	$(BIN)/python -m build

bench: install
	$(BIN)/python -m benchmarks.run

bench-library: install
	$(BIN)/python -m benchmarks.library

gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_check
