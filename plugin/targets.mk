.PHONY: bench-ike

# meson builds the plugin if this folder holds the headers. esplaned looks for charon beside itself.
build/strongswan: packages
	@mkdir -p $@
	@$(INSTALL) plugin/strongswan.packages && plugin/fetch-strongswan $@ && cp -u $@/charon build/ || \
		echo "warning: the strongSwan plugin is not built, so tunnels with ike: will stay down" >&2

# Needs root, for its namespaces.
bench-ike: all .venv/dev-tools
	PYTHONPATH=tests $(BIN)/python tests/ike/benchmark.py
