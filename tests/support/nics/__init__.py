"""NICs for a live gateway: the tests' own driver, and QEMU's."""
