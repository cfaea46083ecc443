"""Moves Python's clock for a while: two runs on one day would agree on the date."""

import datetime
import sys
import time
from collections.abc import Callable
from typing import Any

# Every field of the date and the time changes, and so does the day of the week.
_AHEAD = datetime.timedelta(days=400, hours=7, minutes=11, seconds=13)


def later(work: Callable[[], Any]) -> Any:
    """Work that unpickles a function gets the moved clock in that function's own names too."""
    moved = _moved()
    installed = (sys.prefix, sys.base_prefix)
    homes = [
        vars(module)
        for module in list(sys.modules.values())
        if module in (time, datetime)
        or not (getattr(module, "__dict__", {}).get("__file__") or sys.prefix).startswith(installed)
    ]
    swaps = [
        (home, name, value)
        for home in homes
        for name, value in list(home.items())
        if id(value) in moved
    ]
    for home, name, value in swaps:
        home[name] = moved[id(value)]
    try:
        return work()
    finally:
        for home, name, value in swaps:
            home[name] = value


def _moved() -> dict[int, Any]:
    seconds = _AHEAD.total_seconds()
    now, now_ns, local, utc = time.time, time.time_ns, time.localtime, time.gmtime
    strftime, moment, day = time.strftime, datetime.datetime, datetime.date

    def stand_in(real: Any, **readers: Any) -> Any:
        """It makes and recognises instances of the real class."""
        methods = {
            "__call__": lambda _, *args, **kwargs: real(*args, **kwargs),
            "__instancecheck__": lambda _, value: isinstance(value, real),
            "__subclasscheck__": lambda _, kind: issubclass(kind, real),
        }
        static = {name: staticmethod(reader) for name, reader in readers.items()}
        return type("Clock", (type,), methods)(real.__name__, (real,), static)

    def local_moment(tz: Any = None) -> Any:
        return moment.now(tz) + _AHEAD

    return {
        id(now): lambda: now() + seconds,
        id(now_ns): lambda: now_ns() + int(seconds * 1e9),
        id(local): lambda at=None: local(now() + seconds if at is None else at),
        id(utc): lambda at=None: utc(now() + seconds if at is None else at),
        id(strftime): lambda form, at=None: strftime(form, at or local(now() + seconds)),
        id(day): stand_in(day, today=lambda: local_moment().date()),
        id(moment): stand_in(
            moment,
            now=local_moment,
            today=local_moment,
            utcnow=lambda: local_moment(datetime.UTC).replace(tzinfo=None),
        ),
    }
