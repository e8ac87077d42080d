"""Fused twins of the cascade's tensor ops."""
