"""``lmk label``: a page in the browser to label and review in, with a model that learns in the background."""
