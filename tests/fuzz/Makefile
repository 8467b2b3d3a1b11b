# Builds the fuzz targets into build-fuzz/. Run from the top folder, after the ordinary build.
OUT := build-fuzz
TARGETS := capture config control frames metrics netlink plugin reassembly transform vici
SUPPORT := fuzz pool rig stand_ins
PACKAGES := libdpdk jansson libcrypto libevent yaml-0.1 libdeflate zlib libpcap libmnl

# What talks to Linux or a device is left out, and stand_ins.c replaces what the rest needs of it.
LEFT_OUT := ctrl/daemon/% ctrl/host/% ctrl/charon/spawn.c ctrl/config/arena.c dataplane/core/clock.c
PRODUCT := $(filter-out $(LEFT_OUT),$(wildcard memory/*.c crypto/*.c crypto/cryptodev/*.c ipsec/*.c ipsec/*/*.c \
	$(patsubst %,dataplane/%/*.c,tables core net qos rx worker tx runtime) ctrl/*/*.c \
	ctrl/*/*/*.c)) \
	dataplane/ports/capture_link.c \
	dataplane/ports/capture_reader.c dataplane/ports/eal.c dataplane/ports/eal_errors.c \
	dataplane/ports/ethdev/device.c
# The vector kernels take minutes to compile with sanitizers, so they come from the ordinary build.
KERNELS := build/crypto/libesplane-crypto.a

CC := clang
# pointer-overflow would object to every loop over an empty list, as NULL + 0.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize=pointer-overflow
CFLAGS := -std=gnu11 -O1 -gline-tables-only -fno-strict-aliasing -fsanitize=fuzzer-no-link \
	$(SANITIZERS) -I. -D_GNU_SOURCE -DALLOW_EXPERIMENTAL_API -DESPLANE_VERSION='"fuzz"' -MMD -MP \
	$(filter-out -include rte_config.h,$(shell pkg-config --cflags $(PACKAGES)))
LDLIBS := $(shell pkg-config --libs $(PACKAGES)) -lrte_bus_vdev -lIPSec_MB -lm

.SECONDARY:
all: $(TARGETS:%=$(OUT)/fuzz-%)

$(OUT)/prelude.pch: tests/fuzz/prelude.h
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -x c-header $< -o $@

$(OUT)/%.o: %.c $(OUT)/prelude.pch
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -include-pch $(OUT)/prelude.pch -c $< -o $@

# Copying the histograms for each input's check would otherwise take most of the time.
$(OUT)/dataplane/core/histogram.o: dataplane/core/histogram.c
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -fno-sanitize=all -c $< -o $@

$(OUT)/product.a: $(PRODUCT:%.c=$(OUT)/%.o) $(SUPPORT:%=$(OUT)/tests/fuzz/%.o)
	@rm -f $@ && ar qcsT $@ $^

$(OUT)/fuzz-netlink: $(patsubst %.c,$(OUT)/%.o,ctrl/host/netlink.c \
	$(filter-out %/describe.c,$(wildcard ctrl/host/rib/*.c)))

$(OUT)/fuzz-%: $(OUT)/tests/fuzz/fuzz_%.o $(OUT)/product.a $(KERNELS)
	@$(CC) -fsanitize=fuzzer $(SANITIZERS) $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS) -o $@

-include $(shell find $(OUT) -name '*.d' 2>/dev/null)

# meson does not know these files, so `make lint` asks for them here.
tidy: $(patsubst %,%.tidy,$(wildcard tests/fuzz/*.c))
%.tidy:
	@clang-tidy -quiet $* -- $(filter-out -MMD -MP -fsanitize=% -fno-sanitize=%,$(CFLAGS)) \
		-include tests/fuzz/prelude.h
