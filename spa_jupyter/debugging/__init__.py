"""A run and its actions. `pyproject.toml` lists its layers, from `open_run` down to `failures`."""
