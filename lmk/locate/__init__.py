"""From a photo to the boxes that may hold an instance."""
