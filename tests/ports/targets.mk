.PHONY: driver-headers

# For the tests' own driver. meson builds it once they are there.
driver-headers: build/build.ninja
	@tests/ports/fetch-dpdk-headers build/dpdk
	@[ build/build.ninja -nt build/dpdk/version ] || meson setup --reconfigure build > /dev/null

test-tools: driver-headers
