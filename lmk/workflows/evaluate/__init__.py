"""The jobs behind ``lmk eval`` and ``lmk compare``."""
