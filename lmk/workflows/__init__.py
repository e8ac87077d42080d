"""Whole jobs: settings from ``conf/``, training and evaluation."""
