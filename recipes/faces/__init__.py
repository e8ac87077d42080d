"""The bundled face models, from the downloads to the model files. Run `python -m recipes.faces --help`."""
