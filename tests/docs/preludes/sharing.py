import pytest

with pytest.raises(Exception, match="n/a"), spa.debug() as run:
    orders.map(parse).sum()

# %% after run.save("bug.html")
run.discard()
assert spa.load("bug.spa").failures[0].checkpoints[0].record == "jam,n/a"

# %% after trust=True
assert [change.name for change in run.changes()] == ["parse"]
