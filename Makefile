# Every target installs what it needs. docs/development.md describes them.
PYTHON ?= /usr/bin/python3
BIN := .venv/bin
INSTALL := packaging/setup/install-packages
# Many tests wait on daemons, so more processes than cores pay.
PYTEST := $(BIN)/pytest -n 4 --dist loadfile
C_FILES = $(shell git ls-files '*.c' '*.h')

.PHONY: all packages demo test-tools long-test-tools test test-long test-all test-slow
.PHONY: lint-tools lint format clean
.NOTPARALLEL:

all: packages $(BIN)/esplane build/build.ninja
	@ninja -C build

packages:
	@$(INSTALL) packaging/setup/build.packages

build/build.ninja: build/strongswan
	meson setup build $$([ ! -f $@ ] || echo --reconfigure)

$(BIN)/esplane: packaging/setup/requirements.txt pyproject.toml
	[ -x $(BIN)/pip ] || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r $< --editable .

.venv/dev-tools: packaging/setup/requirements-dev.txt $(BIN)/esplane
	$(BIN)/pip install -q -r $<
	touch $@

demo: all
	$(BIN)/esplane demo

test-tools: packages
	@$(INSTALL) packaging/setup/test.packages

long-test-tools: test-tools .venv/dev-tools
	@$(INSTALL) packaging/setup/test-long.packages
	$(BIN)/pip install -q -r packaging/setup/requirements-long.txt

test: test-tools all .venv/dev-tools
	meson setup --reconfigure build > /dev/null
	meson test -C build --print-errorlogs
	$(BIN)/python -m compileall -q esplane
	$(PYTEST) -m 'not long and not slow'

test-long: long-test-tools all fuzz-pass
	$(PYTEST) -m 'long and not slow'

test-all: test test-long

test-slow: long-test-tools all
	$(BIN)/pytest -m slow

lint-tools:
	@$(INSTALL) packaging/setup/lint.packages packaging/setup/fuzz.packages

lint: lint-tools test-tools all .venv/dev-tools
	clang-format --dry-run --Werror $(C_FILES)
	run-clang-tidy -quiet -p build > build/clang-tidy.log 2>&1 || \
		{ grep -A3 -E 'error:' build/clang-tidy.log; false; }
	$(MAKE) --no-print-directory -j$$(nproc) -f tests/fuzz/Makefile tidy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/dev-tools
	clang-format -i $(C_FILES)
	$(BIN)/ruff format .

clean:
	rm -rf build build-*/ .venv

# Targets that belong to one folder live there.
-include */targets.mk tests/*/targets.mk
