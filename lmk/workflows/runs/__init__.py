"""A run's folder: its results and its checkpoints."""

METRICS_FILE, PICTURES_FOLDER = "metrics.json", "pictures"
