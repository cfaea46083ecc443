"""The %%spadebug and %spa magics."""
