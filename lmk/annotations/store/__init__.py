"""The database in which ``lmk label`` keeps its work, which can be read like any file of labels."""
