.PHONY: lint-plugin ike-plugin bench-ike
STRONGSWAN := build/strongswan
STRONGSWAN_LIBRARIES := /usr/lib/ipsec
PLUGIN_FLAGS = -DSTRONGSWAN_VERSION=\"$$(cat $(STRONGSWAN)/version)\" \
	-I. -include plugin/strongswan_config.h -isystem $(STRONGSWAN)/include/libstrongswan \
	-isystem $(STRONGSWAN)/include/libcharon

all: ike-plugin

# esplaned looks for both files beside itself. All but IKE works without them.
ike-plugin: packages build/build.ninja
	@packaging/setup/install-packages plugin/strongswan.packages && \
		plugin/fetch-strongswan $(STRONGSWAN) && \
		$(MAKE) -s build/charon build/libstrongswan-esplane.so || \
		echo "warning: the strongSwan plugin was not built, so tunnels with ike: will stay down" >&2

build/charon: $(STRONGSWAN)/version
	install $(STRONGSWAN)/charon $@

# strongSwan adds conversions of its own to printf, hence no format check.
build/libstrongswan-esplane.so: $(wildcard plugin/*.[ch]) ctrl/ike/wire.h $(STRONGSWAN)/version
	$(CC) -std=gnu11 -O2 -g -Wall -Wno-format -D_GNU_SOURCE -fstack-protector-strong \
		-fPIC -fvisibility=hidden -shared $(CPPFLAGS) $(CFLAGS) \
		$(PLUGIN_FLAGS) -o $@ $(filter %.c,$^) $(LDFLAGS) \
		-Wl,-z,relro,-z,now,-z,defs,-rpath,$(STRONGSWAN_LIBRARIES) \
		-L$(STRONGSWAN_LIBRARIES) -lcharon -lstrongswan

# Needs root, for its namespaces.
bench-ike: all .venv/dev-tools
	PYTHONPATH=tests $(BIN)/python tests/ike/benchmark.py

lint-plugin: lint-tools all
	clang-tidy -quiet plugin/*.c -- -std=gnu11 -D_GNU_SOURCE -Wno-format $(PLUGIN_FLAGS)
