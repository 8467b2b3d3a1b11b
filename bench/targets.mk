.PHONY: bench bench-matrix

# Each rewrites the tables of the docs, and leaves JSON and an HTML report in build/.
bench: all
	@$(INSTALL) packaging/setup/bench.packages
	$(BIN)/esplane bench targets --deployed --docs docs/performance.md --headline README.md \
		--stats build/bench.json --report build/bench.html

bench-matrix: all
	$(BIN)/esplane bench matrix --docs docs/algorithms.md \
		--stats build/bench-matrix.json --report build/bench-matrix.html
