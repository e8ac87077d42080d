"""The jobs behind ``lmk check`` and ``lmk convert``."""
