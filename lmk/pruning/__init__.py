"""Cascaded shape space pruning (Zhao, Shan, Chai and Chen)."""
