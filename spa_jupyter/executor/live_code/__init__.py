"""Changes the code that a worker has loaded: breakpoints and reloaded modules."""
