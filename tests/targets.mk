.PHONY: qemu-tools test-qemu test-cryptodev

# Debian's kernel for the guest, unpacked rather than installed, so that this machine's stays.
build/guest-kernel/vmlinuz:
	mkdir -p $(@D)
	cd $(@D) && apt-get download $$(apt-cache depends linux-image-amd64 | awk '/Depends:/ {print $$2}')
	cd $(@D) && dpkg -x *.deb . && rm *.deb && /sbin/depmod -b . $$(ls lib/modules)
	cp $(@D)/boot/vmlinuz-* $@

build/libreswan/unpacked:
	tests/support/fetch-libreswan $(@D)

long-test-tools: build/libreswan/unpacked

qemu-tools: long-test-tools
	@$(INSTALL) packaging/setup/qemu.packages
	@$(MAKE) --no-print-directory build/guest-kernel/vmlinuz

test-slow: qemu-tools

test-qemu: qemu-tools all .venv/dev-tools
	$(BIN)/pytest -m slow tests/live/test_qemu.py tests/live/test_traffic.py

test-slow: test-cryptodev

test-cryptodev: test-tools all .venv/dev-tools
	for device in aesni_mb openssl scheduler; do \
		CRYPTO_DEVICE=$$device $(BIN)/pytest -m 'not slow' tests/packets || exit; \
	done
