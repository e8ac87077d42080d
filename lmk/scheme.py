"""What is known of a set of landmarks. The class is lmk-runtime's own, so that both packages' schemes compare equal."""

from lmk_runtime.scheme import Curve, Scheme

__all__ = ["Curve", "Scheme"]
