"""A bundle: the folder that `export` writes and `load` opens, with the model, its scripts and a self-test."""
