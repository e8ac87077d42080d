"""From pixels to descriptors, as tensor ops with fused twins in ``kernels/``."""
