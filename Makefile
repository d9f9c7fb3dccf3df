# Short names for the CMake presets and the scripts. docs/development.md describes them.

PREFIX ?= /usr/local
# For the linters' environment, and for .peers where there is no conda. Debian's packages belong to
# Debian's Python, which need not be the first on PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
export PYTHON
# A file stays in one process, so that its fixtures are made once. The slowest folder goes first.
PYTEST_JOBS ?= -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: all configure bench test test-slurm check-extensive gpu-check peers native-llama-cpp webgpu fuzz lint format install clean test-emulated
.NOTPARALLEL:

all: configure
	@cmake --build --preset release --target kingpost_command

configure:
	@scripts/install-packages build
	@cmake --preset release --log-level=WARNING >/dev/null

bench: all
	build/kingpost bench conv-transpose

test:
	@scripts/install-packages build test bundle $(if $(wildcard .webgpu),webgpu)
	@scripts/install-peers
	@scripts/install-llama-cpp
	@$(MAKE) --no-print-directory configure
	cmake --build --preset release
	ctest --preset release
	KINGPOST="$(CURDIR)/build/kingpost" PYTHONPATH="$(CURDIR)/build/python" \
	  .peers/bin/python -m pytest -q $(PYTEST_JOBS) tests/python tests/package tests/cli

test-slurm: all
	@scripts/install-packages test slurm
	KINGPOST_SLURM=1 KINGPOST="$(CURDIR)/build/kingpost" $(PYTHON) -m pytest -q tests/cli/test_slurm.py

test-emulated:
	scripts/test-emulated

check-extensive:
	KINGPOST_EXTENSIVE=1 $(MAKE) --no-print-directory test
	cmake --workflow --preset asan
	build/kingpost check conv conv-transpose nkibench iron kernelbench llama --preset all

gpu-check: all
	@scripts/install-packages bundle
	@cmake --build --preset release --target gpu_test
	@scripts/gpu-bundle build build/kingpost-gpu-check.run
	@if build/kingpost list relu --backend cuda >/dev/null; \
	then sh build/kingpost-gpu-check.run --output build/gpu-check.json; \
	else echo "So the bundle was built, but not run here."; fi

peers:
	scripts/install-peers
	scripts/install-llama-cpp
	@$(MAKE) --no-print-directory configure
	cmake --build --preset release --target kingpost_command kingpost_python

native-llama-cpp:
	@scripts/install-packages build
	scripts/install-peers
	scripts/install-llama-cpp --native

fuzz:
	scripts/fuzz

webgpu:
	@scripts/install-webgpu
	@$(MAKE) --no-print-directory all

lint:
	scripts/lint

format:
	scripts/lint --format

install: all
	cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build build-asan build-tsan build-lint
