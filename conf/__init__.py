"""Hydra's config groups. This file makes the folder a package, so that it ships as ``lmk.conf``."""
