"""The job behind ``lmk predict``."""
