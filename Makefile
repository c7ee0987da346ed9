# Needs Python 3.11 or later. Every target installs whatever else it needs.
PYTHON ?= python3
DEV := .venv/bin/python -m dev
INSTALLED := .venv/installed
PROXY_PACKAGES := .venv/proxy
OLDER_E2B := .venv/older-e2b
# uv takes seconds where pip takes minutes. It gets pip's index, and trusts the system's authorities.
UV_INSTALL := index=$${PIP_INDEX_URL:-$$(.venv/bin/pip config get global.index-url 2>/dev/null)}; \
	UV_SYSTEM_CERTS=1 .venv/bin/uv pip install --quiet --python .venv/bin/python $${index:+--default-index "$$index"}

# See docs/contributing.md.
export CLUSTER CLUSTER_KUBECONFIG REGISTRY PLATFORMS GVISOR WORKERS KEEP

.PHONY: help demo up down env images release tilt test test-platforms lint unit controllers e2e e2e-disruptive e2e-parallel bench soak generate lock
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1	/p' Makefile | expand -t 16

demo: $(INSTALLED) ## Start a cluster, install the product and run some examples
	@$(DEV) demo

up: $(INSTALLED) ## Start a cluster and install the product, and leave them running
	@$(DEV) up

down: $(INSTALLED) ## Remove the local cluster
	@$(DEV) down

env: $(INSTALLED) ## Print the export lines for the cluster: eval "$(make -s env)"
	@$(DEV) env

tilt: up ## Repeat `make up` at each change
	@$(DEV) tilt

images: $(INSTALLED) ## Build the images, and push them if REGISTRY is set
	@$(DEV) images

release: $(INSTALLED) ## Publish the images and the chart to REGISTRY, and write the wheel and SBOMs
	@$(DEV) release

test: $(INSTALLED) ## Run every check
	@dev/test

test-platforms: $(INSTALLED) ## Test on Docker, kind with two workers, kube-router, Argo and a plain kernel
	@$(DEV) exec python -m tests.platforms $(ONLY)

lint: $(INSTALLED) $(PROXY_PACKAGES)/installed ## Run linters, type checks and the drift check
	@$(DEV) exec dev/lint

unit: $(INSTALLED) ## Run the tests that need no cluster
	@$(DEV) exec dev/test-runner
	@$(DEV) exec python -m dev.typescript test
	@$(DEV) exec pytest -q tests/unit

controllers: $(INSTALLED) ## Run the controllers against an in-memory API
	@$(DEV) exec pytest -q tests/controllers

e2e: e2e-parallel e2e-disruptive ## Run the end-to-end tests

# Each file stays on one worker, so that the sandboxes which its tests share start only once.
e2e-parallel: up $(OLDER_E2B)/installed
	@$(DEV) exec pytest -q tests/e2e -m "not disruptive and not timed$(if $(WITHOUT_LONG), and not long)" -n 3 --dist loadfile

e2e-disruptive: up
	@$(DEV) exec pytest -q tests/e2e -m "disruptive or timed"

bench: up ## Measure speed and memory against their targets, or against a commit with AGAINST
	@$(DEV) exec python -m bench $(ONLY) $(AGAINST:%=--against=%) $(CANDIDATE:%=--candidate=%) $(ROUNDS:%=--rounds=%)

soak: up ## Break the cluster in turn under 1,000 runs, and check every ending
	@$(DEV) exec python -m soak $(ARGS)

generate: $(INSTALLED) ## Rewrite the CRDs, install.yaml, the field references and the TypeScript types
	@$(DEV) generate

LOCK := .venv/bin/uv pip compile --quiet --universal --generate-hashes --no-header --no-annotate
# The benchmark adds ipykernel to the Python image, which has the first two. It needs no debugger.
LEFT_OUT := ipython jedi debugpy
lock: $(INSTALLED) ## Pin the Python dependencies again
	$(LOCK) --python-version 3.11 --extra operator --extra mcp --extra gateway --extra inspect --extra langchain --group dev pyproject.toml -o requirements/dev.txt
	$(LOCK) --python-version 3.13 --extra operator -c requirements/dev.txt pyproject.toml -o requirements/operator.txt
	$(LOCK) --python-version 3.13 --extra mcp --extra gateway -c requirements/dev.txt pyproject.toml -o requirements/cli.txt
	$(subst --universal,--python-platform linux,$(LOCK)) --python-version 3.13 --extra proxy pyproject.toml -o requirements/proxy.txt
	$(LOCK) --python-version 3.13 images/python/requirements.in -o images/python/requirements.txt
	$(LOCK) --python-version 3.13 images/python/uv.in -o images/python/uv.txt
	$(LOCK) --python-version 3.13 -c images/python/requirements.txt $(LEFT_OUT:%=--no-emit-package %) requirements/jupyter.in -o requirements/jupyter.txt
	$(LOCK) --python-version 3.11 requirements/older-e2b.in -o requirements/older-e2b.txt

$(INSTALLED): requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON.")'
	@$(PYTHON) -c 'import platform as p, sys; sys.exit((p.system(), p.machine()) == ("Darwin", "x86_64") and "An Intel Mac, or a Python built for one, is not supported: cryptography has no wheel for it. Use a Linux VM.")'
	@echo "==> Installing Python packages into .venv" >&2
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq python3-venv; } >&2 \
		|| { echo "This Python lacks its venv module. On Debian or Ubuntu: sudo apt-get install python3-venv" >&2; exit 1; }
	@$(PYTHON) -m venv .venv >&2
	@awk '/^[a-z]/ { wanted = /^uv==/ } wanted' requirements/dev.txt >.venv/uv.txt
	@.venv/bin/pip install -qq --disable-pip-version-check --require-hashes -r .venv/uv.txt >&2
	@$(UV_INSTALL) --require-hashes -r requirements/dev.txt >&2
	@$(UV_INSTALL) --no-deps --no-build-isolation --editable . >&2
	@touch $@

# Only for their types. They need a newer Python than the rest, and other versions of some packages.
$(PROXY_PACKAGES)/installed: requirements/proxy.txt $(INSTALLED)
	@rm -rf $(PROXY_PACKAGES)
	@$(UV_INSTALL) --python-version 3.13 --python-platform x86_64-manylinux_2_34 --require-hashes --target $(PROXY_PACKAGES) -r requirements/proxy.txt
	@rm -r $(PROXY_PACKAGES)/pydantic* # mypy's plug-in must load the one for its own Python.
	@touch $@

# The tests also drive the release of E2B's SDK that OpenAI's Agents SDK pins.
$(OLDER_E2B)/installed: requirements/older-e2b.txt $(INSTALLED)
	@rm -rf $(OLDER_E2B)
	@$(UV_INSTALL) --require-hashes --target $(OLDER_E2B) -r requirements/older-e2b.txt
	@touch $@
