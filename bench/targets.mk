.PHONY: bench bench-matrix bench-tcp

# Each rewrites the tables of the docs, and leaves JSON and an HTML report in build/.
bench: all
	@$(INSTALL) packaging/setup/bench.packages
	$(BIN)/esplane bench targets --deployed --docs docs/performance.md --headline README.md \
		--stats build/bench.json --report build/bench.html
	$(MAKE) bench-tcp

# It makes network namespaces, so it needs root.
bench-tcp: all
	@$(INSTALL) packaging/setup/bench.packages
	$$(test `id -u` = 0 || echo sudo env PATH=$$PATH) $(BIN)/python -m esplane.bench.tcp --docs docs/linux.md

bench-matrix: all
	$(BIN)/esplane bench matrix --docs docs/algorithms.md \
		--stats build/bench-matrix.json --report build/bench-matrix.html
