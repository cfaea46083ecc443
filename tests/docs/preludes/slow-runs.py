# %% after run.explain()
assert _.causes

# %% before spa explain
import shutil
from pathlib import Path

Path("logs").mkdir()
for name in ("app-0041", "app-0042"):  # this kernel's own log, as far as it has got
    orders.count()
    sc._jsc.sc().listenerBus().waitUntilEmpty()
    shutil.copy(f"{sc.applicationId}.inprogress", f"logs/{name}")
