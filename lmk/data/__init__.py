"""Annotations, their formats, images, and the data sets."""
