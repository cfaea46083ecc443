# %% after run.try_fix()
assert total == 390, "the paused cell did not go on"
