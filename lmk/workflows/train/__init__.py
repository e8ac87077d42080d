"""The job behind ``lmk train``."""
