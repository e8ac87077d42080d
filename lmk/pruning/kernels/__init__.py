"""Fused twins of the tensor ops one folder up. ``lmk.backend`` chooses among them."""
