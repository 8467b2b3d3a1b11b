"""One capture through a pair of gateways: split, protect, open, and compare."""
