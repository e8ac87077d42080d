"""``lmk benchmark``: it checks the kernels and measures speed on this machine, and needs no data."""
