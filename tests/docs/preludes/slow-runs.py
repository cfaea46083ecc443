import shutil
from pathlib import Path

orders, price = orders.filter(lambda line: "n/a" not in line), parse


def copy_of_the_event_log(path):
    """This kernel's own, as far as it has got."""
    orders.count()
    sc._jsc.sc().listenerBus().waitUntilEmpty()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(f"{sc.applicationId}.inprogress", path)


monday, tuesday = map(copy_of_the_event_log, ["logs/app-0041", "logs/app-0042"])
copy_of_the_event_log("logs/eventlog_v2_app-0043/events_1_app-0043")

# %% after spa.explain([monday, tuesday])
assert _.delay > 0

# %% never duration  = queuing
# These are formulas.
