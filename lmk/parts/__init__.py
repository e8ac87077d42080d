"""What locators and methods have in common: they are stored by type, and kernels keep copies of their weights."""
