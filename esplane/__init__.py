"""An IPsec gateway on DPDK in which one tunnel uses every core, in order."""
