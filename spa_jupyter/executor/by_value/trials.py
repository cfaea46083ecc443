"""Calls user code on the same inputs in several ways, inside one task.

A trial is `(code, inputs, whole)`. `code` unpickles as a maker from `subjects`, its arguments and
the steps that follow. `whole` says that an input is a partition, which gets a fresh function.
"""

import datetime
import pickle
import pickletools
import random
import struct
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from .subjects import Apply, Step
from .values import Same, alike, is_group, plain, unmatched

# Every field of the date and the time changes, and so does the day of the week.
_AHEAD = datetime.timedelta(days=400, hours=7, minutes=11, seconds=13)
Trial = tuple[bytes, list[bytes], bool]
Outcome = tuple[list[Any], list[Any]]
"""The outputs, and what the steps that follow make of them."""
Disagreement = tuple[str, int, Any, Any]
"""Its cause, the input's number, and the outputs that only one side had."""
Report = tuple[list[Outcome], Disagreement | None]

RAISED = "raised "
SHORTENER = 2**17 + 1
"""`x * SHORTENER - (x * SHORTENER - x)` is a float without its last 17 bits."""
_SECONDS_A_PASS = 1.5
_MOST_OUTPUTS = 10_000
_TIGHT = 1e-12


def later(work: Callable[[], Any]) -> Any:
    """Does the work with Python's clock moved: two runs on one day would agree on the date.

    Work that unpickles a function gets the moved clock in that function's own names too.
    """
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

    def moved_class(real: Any, **readers: Any) -> object:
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
        id(day): moved_class(day, today=lambda: local_moment().date()),
        id(moment): moved_class(
            moment,
            now=local_moment,
            today=local_moment,
            utcnow=lambda: local_moment(datetime.UTC).replace(tzinfo=None),
        ),
    }


def trying(trials: Sequence[Trial], thorough: bool) -> Callable[[int, Any], list[list[Report]]]:
    """A task whose one record has a report for each trial."""

    def report(trial: Trial) -> Report:
        (code, inputs, whole), outcomes = trial, _settled(trial)
        timely = code, inputs[: len(outcomes)], whole
        return outcomes, _search(timely, outcomes) if thorough else None

    return lambda _, records: [list(map(report, trials)) for _ in records]


def disagreement(
    cause: str, first: Sequence[Outcome], then: Sequence[Outcome], same: Same | None = None
) -> Disagreement | None:
    """The first that the steps which follow do not smooth out. Outputs have no order."""
    same = same or alike(_TIGHT, _TIGHT)
    for number, (one, other) in enumerate(zip(first, then, strict=False)):
        if one != other and any(unmatched(one[1], other[1], same)):
            left, right = unmatched(one[0], other[0], same)
            if left or right:
                return cause, number, left[:1], right[:1]
    return None


def _load(code: bytes) -> tuple[Apply, dict[str, Apply], Sequence[Step]]:
    make, arguments, following = pickle.loads(code)
    apply, rearrangements = make(*arguments)
    return apply, rearrangements, following


def _outcome(apply: Apply, pickled: bytes, following: Sequence[Step] = ()) -> Outcome:
    try:
        outputs = list(islice(apply(pickle.loads(pickled)), _MOST_OUTPUTS))
        results = [plain(output) for output in outputs]
    except Exception as error:
        return ([RAISED + type(error).__name__],) * 2
    try:
        for step in following:
            outputs = list(islice(step(0, iter(outputs)), _MOST_OUTPUTS))
        return results, [plain(output) for output in outputs] if following else results
    except Exception:
        return results, results


def _settled(trial: Trial) -> list[Outcome]:
    """For as many inputs as there is time for."""
    code, inputs, whole = trial
    loaded, outcomes, deadline = _load(code), [], None
    for pickled in inputs:
        apply, _, following = _load(code) if whole else loaded
        outcomes.append(_outcome(apply, pickled, following))
        deadline = deadline or time.monotonic() + _SECONDS_A_PASS  # the first call may import
        if time.monotonic() > deadline:
            break
    return outcomes


def _search(trial: Trial, settled: list[Outcome]) -> Disagreement | None:
    code, inputs, whole = trial

    def afresh(apply: Apply | None = None) -> list[Outcome]:
        apply = apply or _load(code)[0]
        return [_outcome(_load(code)[0] if whole else apply, pickled) for pickled in inputs]

    used, drawn = _load(code)[0], _random_state()
    first = afresh(used)
    cause = "random" if drawn != _random_state() else "again"
    time.sleep(0.005)  # or two readings of the clock would pass for rounding
    if found := disagreement(cause, first, afresh()):
        return found
    if not whole:
        backwards = [_outcome(used, pickled) for pickled in reversed(inputs)]
        if found := disagreement("state", first, backwards[::-1]):
            return found
    return disagreement("clock", first, later(afresh)) or _rearranged(trial, settled)


def _rearranged(trial: Trial, settled: list[Outcome]) -> Disagreement | None:
    code, inputs, _ = trial
    usual, rearrangements, following = _load(code)
    for how, apply in rearrangements.items():
        for number, pickled in enumerate(inputs):
            other = _outcome(apply, pickled, following)
            if other == settled[number]:
                continue
            same = _rounding(pickle.loads(pickled))
            if found := disagreement(how, [settled[number]], [other], same):
                exact = _shortened(pickled)
                one, two = ([_outcome(each, exact, following)] for each in (usual, apply))
                if disagreement(how, one, two, same):
                    return how, number, *found[2:]
    return None


def _shortened(pickled: bytes) -> bytes:
    """With floats whose sums are exact: `round` can turn a last bit into a whole cent."""
    short = bytearray(pickled)
    for opcode, number, position in pickletools.genops(pickled):
        if opcode.name == "BINFLOAT" and isinstance(number, float) and abs(number) < 1e300:
            scaled = number * SHORTENER
            struct.pack_into(">d", short, (position or 0) + 1, scaled - (scaled - number))
    return bytes(short)


def _rounding(value: object) -> Same:
    """Adding in another order loses digits of the largest input, whatever the sum comes to."""
    floats = list(_floats(value))
    largest = max((abs(float(each)) for each in floats if abs(each) < float("inf")), default=0)
    if any(type(each).__name__ in ("float32", "float16") for each in floats):
        return alike(1e-4, 1e-5 * largest)
    return alike(1e-9, _TIGHT * max(largest, 1))


def _floats(value: Any) -> Iterator[Any]:
    if type(value).__name__.startswith("float"):
        yield value
    elif isinstance(value, (list, tuple, dict)) or is_group(value) or getattr(value, "shape", None):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _floats(item)


def _random_state() -> object:
    numpy = sys.modules.get("numpy.random")
    return random.getstate(), numpy and pickle.dumps(numpy.get_state())
