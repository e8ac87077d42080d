"""``model=unet``: heat maps from a small network that is trained from nothing."""
