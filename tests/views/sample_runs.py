"""Runs built by hand, for tests of the views that need no Spark."""

from dataclasses import replace

from spa_jupyter.model.failures import (
    CheckpointData,
    FrameData,
    GroupData,
    GroupKind,
    LinkedError,
    Place,
    Span,
)
from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.runs import RunData, StageProgress, Status
from spa_jupyter.model.values import Preview, Value

SOURCE = """def parse(tweet):
    # Some clients send the count as text.
    user, text, likes = tweet
    return {"user": user, "score": int(likes) * 2, "words": len(text.split())}"""
PARSE = Place("parse", "/cells/4.py", "cell 4", 7, Span(7, 35, 7, 45), SOURCE, 4)
CALLER = Place(
    "<lambda>",
    "/cells/5.py",
    "cell 5",
    1,
    Span(1, 30, 1, 38),
    "scores = tweets.map(lambda t: parse(t))",
)
LIBRARY = Place("decode", "/lib/decoder.py", "decoder.py", 337, library=True)


def preview(thing):
    if isinstance(thing, dict | list | tuple):
        items = thing.items() if isinstance(thing, dict) else enumerate(thing)
        children = tuple((repr(key), preview(item)) for key, item in items)
        return Preview(type(thing).__name__, repr(thing), children, len(thing))
    return Preview(
        type(thing).__name__, repr(thing), (), len(thing) if type(thing) is str else None
    )


def value(thing):
    return Value(preview(thing), b"pickled-and-unmasked")


def tweet(index, likes=None):
    return (f"user{index}", f"Tweet {index} costs $5, or $<b>6</b>", likes or str(index * 3))


def member(index, likes="n/a", **changes):
    window = [tweet(at, likes if at == index else None) for at in range(index - 3, index + 4)]
    differing = {"tweet": value(tweet(index, likes)), "likes": value(likes)}
    checkpoint = CheckpointData(
        id=f"1:{index}",
        message=f"invalid literal for int() with base 10: {likes!r}",
        partition=1,
        index=index,
        window=tuple(map(value, window)),
        window_start=index - 3,
        arguments=(value(tweet(index, likes)),),
        changed_locals=({}, differing if index != 17 else {}),
        locatable=True,
    )
    return replace(checkpoint, **changes)


def group(**changes):
    names = {
        "tweet": value(tweet(17, "n/a")),
        "likes": value("n/a"),
        "weights": Value(replace(preview([0.5, 0.25]), text="[0.5, 0.25, …]", size=5000)),
        "lock": Value(Preview("lock", "<unlocked _thread.lock>"), missing="cannot be pickled"),
    }
    members = (member(17), member(40, "1.2k"), member(52, "many", incomplete=True))
    stack = (FrameData(CALLER, {"t": names["tweet"]}), FrameData(PARSE, names))
    return replace(
        GroupData("ints", "ValueError", members[0].message, 3, False, stack, members, "map"),
        **changes,
    )


def library_group():
    cause = LinkedError("was being handled", "StopIteration", "0", (FrameData(LIBRARY, {}),))
    lines = tuple(map(value, ['{"id": 1}', "{'id': 2" + " and so on" * 30, '{"id": 3}']))
    only = CheckpointData("0:1", "Expecting value", 0, 1, lines, 0, (), ({},) * 3, (cause,))
    stack = (FrameData(CALLER, {"t": lines[1]}), FrameData(LIBRARY, {}), FrameData(LIBRARY, {}))
    hint = "The text is not JSON. Look for a line that was cut short."
    return GroupData("json", "JSONDecodeError", only.message, 1, False, stack, (only,), hint=hint)


def failed_run(**changes):
    groups = (group(), library_group())
    run = RunData("r1", Status.FAILED, None, "collect", 1, 1.3, groups, can_find_all=True)
    return replace(run, **changes)


def running_run():
    stages = (
        StageProgress(0, "reduceByKey at cell 3 line 2", 16, 16, 0, 0),
        StageProgress(1, "collect at cell 3 line 4", 16, 5, 2, 1),
    )
    return RunData("r2", Status.RUNNING, action="collect", stages=stages)


def lone_record(prefix, index, frames=0):
    """A member as plain ignore mode, or a watchpoint, keeps it."""
    window, unchanged = (value(tweet(index, "n/a")),), ({},) * frames
    message = member(index).message
    return CheckpointData(f"{prefix}:{index}", message, 0, index, window, index, (), unchanged)


def hits():
    members = tuple(member(index, id=f"hit:{index}", message="") for index in (17, 30))
    stack = (group().stack[0], replace(group().stack[1], place=replace(PARSE, span=None)))
    stopped = GroupData(
        "break", "Breakpoint", "likes == 'n/a'", 2, False, stack, members, kind=GroupKind.BREAKPOINT
    )
    records = tuple(lone_record("watch", index) for index in (3, 8, 21))
    watched = GroupData("watch", "Watchpoint", "", 3, True, (), records, kind=GroupKind.WATCHPOINT)
    return stopped, replace(watched, defined_at="cell 3 line 2")


def loss(count=18, threshold=1.0, **changes):
    commonest = f"ValueError in parse, cell 4 line 7 ({count} records)"
    return replace(
        Loss("sum", "cell 5 line 2", count, 3200, threshold, commonest=commonest), **changes
    )


def ignored(*losses):
    members = tuple(lone_record("ignored", index, frames=1) for index in (5, 9))
    losses = losses or (loss(),)
    cause = group(id="dropped", kind=GroupKind.IGNORED, count=losses[0].count, exact=True)
    cause = replace(cause, stack=(FrameData(PARSE, {}),), members=members)
    return IgnoredData(cause.count, 3200, True, (cause,), losses)


def finished_run(**changes):
    return replace(RunData("r3", Status.SUCCEEDED, actions=1, seconds=1.3), **changes)


def forms_of(bundle):
    """What a viewer with no extension can show."""
    return bundle["text/html"], bundle["text/plain"]
