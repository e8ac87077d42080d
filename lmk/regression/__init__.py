"""Cascaded regression: Sánchez-Lozano, Martinez and Valstar, and what we built on it."""
