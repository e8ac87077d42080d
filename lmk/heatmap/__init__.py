"""Heat maps from a pretrained backbone's features."""
