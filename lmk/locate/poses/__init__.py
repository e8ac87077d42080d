"""Finding specimens in any pose, with no boxes."""
