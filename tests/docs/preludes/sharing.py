from pathlib import Path

import pytest

with pytest.raises(Exception, match="n/a"), spa.debug() as run:
    orders.map(parse).sum()
run.save("bug.spa", live=True)
run.discard()

# %% after spa.load("bug.spa")
assert checkpoint.record == "jam,n/a"

# %% after trust=True
assert [change.name for change in run.changes()] == ["parse"]

# %% instead def test_parse_handles
Path("pricing.py").write_text("def parse(line):\n    return int(line.split(',')[1])\n")
module = {}
exec(snippet, module)
(test,) = (value for name, value in module.items() if name.startswith("test_"))
with pytest.raises(ValueError) as raised:
    test()
assert f"# On Spark: ValueError: {raised.value}" in snippet
