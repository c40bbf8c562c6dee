"""A bundle: the folder that `export` writes, with the model, its scripts and a self-test."""
