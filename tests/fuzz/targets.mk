.PHONY: fuzz-targets fuzz-pass fuzz
FUZZ_TARGETS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600
FUZZ_RUNS := 2000

fuzz-targets: all .venv/dev-tools
	@$(INSTALL) packaging/setup/fuzz.packages
	$(MAKE) --no-print-directory -j$$(nproc) -f tests/fuzz/Makefile
	PYTHONPATH=tests $(BIN)/python tests/fuzz/seeds.py build-fuzz/seeds

fuzz: fuzz-targets
	for target in $(FUZZ_TARGETS); do \
		tests/fuzz/run $$target build-fuzz/corpus -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

# From the seeds alone, whatever longer runs have found.
fuzz-pass: fuzz-targets
	rm -rf build-fuzz/pass
	for target in $(FUZZ_TARGETS); do \
		tests/fuzz/run $$target build-fuzz/pass -seed=1 -runs=$(FUZZ_RUNS) || exit; \
	done
