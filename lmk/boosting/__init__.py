"""Cascaded Real AdaBoost over look-up tables of Haar-like features. It knows windows, not what is in them."""
