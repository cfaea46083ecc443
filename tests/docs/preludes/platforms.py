# %% never pip install --no-deps
# It would change the environment that the tests run in.
