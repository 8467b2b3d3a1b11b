"""A stock peer for IKE, and the authorities that vouch for one."""
