"""A locator for animals: a U-Net marks the centre of each, and tells its size and which way it faces."""
