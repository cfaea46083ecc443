# %% after run.try_fix()
assert len(rows) == 2, "the paused cell did not go on"

# %% after def parse
assert total == 390, "the paused cell did not go on"
