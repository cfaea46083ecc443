"""What to do about a failure, where that is known."""

import pickle
import re

from spa_jupyter.executor.capture.blame import CANNOT_CONFINE, DEADLY
from spa_jupyter.executor.rdd.early_checks import PICKLING, SORTS
from spa_jupyter.executor.wire import WireCheckpoint, WireSite
from spa_jupyter.model.errors import Refused

PLANNED = "Spark planned the query for good when your code took its `rdd`"
_NOT_REPLAYED = "Spa does not replay it here, where it would take the kernel with it."
_BY_TYPE = {
    "ModuleNotFoundError": "The executors lack this module. Install it there, or ship it with "
    "spark.sparkContext.addPyFile(path); on Spark Connect, spark.addArtifact(path, pyfile=True).",
    "MemoryError": "The worker ran out of memory. Use more partitions, or hold less per record.",
    "StopIteration": "next() found nothing. Give it a default: next(items, None).",
    "WorkerCrashed": "SIGKILL usually means too little memory, and SIGSEGV a fault in native code. "
    f"Filter the record out, or give the worker more memory. {_NOT_REPLAYED}",
    "RecordTimeout": f"Look for an endless loop or wait, or raise the timeout. {_NOT_REPLAYED}",
    "PickleException": "A UDF returned a value that the JVM cannot read, such as a numpy scalar. "
    "Convert it with float(), int() or .tolist().",
}
_IN_SPARKS_CODE = {
    "unhashable type": "A key must be hashable. Use a tuple in place of a list, set or dict.",
    "to unpack|cannot unpack|not subscriptable": "This operation takes (key, value) pairs.",
    "not supported between": "These values cannot be compared. Filter the odd one out, or give a "
    "key that has one type for all records.",
    "[Cc]an(not|'t) pickle|not serialize": "Spark must pickle what a function returns. Return "
    "plain data, such as a match's text in place of the match.",
    "FIELD_|CANNOT_ACCEPT|LENGTH_SHOULD|VALUE_OUT_OF": "The row does not fit the schema. Convert "
    "its values, or change the schema.",
}
_MAPPING = ("map", "filter", "flatMap", "udf")
_COMBINERS = re.compile(r"[Rr]educe|[Ff]old|[Aa]ggregate|combineByKey|^(sum|mean|max|min|st|var)")
_REFUSED_RESULT = re.compile(r"Arrow\w+|PySpark\w+Error")
_NOT_UTF8 = (
    "A \ufffd or a NUL in a record often means that the file is not UTF-8, which is all that "
    "textFile reads. Save it as UTF-8, or name its encoding, as in "
    "spark.read.csv(path, encoding='ISO-8859-1', multiLine=True)."
)
_UNNAMED = "Find all looks for the record at fault."
_CONSENT = (
    "Spa stopped its search for the record, because {}. If the code's side effects may safely "
    "happen many times, press Find all, or call run.find_all(side_effects=True)."
)
_WITHOUT_IGNORING = "Find the record and skip it, or catch the error in the function"
_UNVERIFIED = "No record could be shown to be at fault, so none is blamed."


def hint_for(
    wire: WireCheckpoint, ignoring: bool, refusal: str | None, *, searched: bool = False
) -> str | None:
    """`searched` says that isolation has had its turn."""
    hints = [wire.get("hint") or _BY_TYPE.get(wire["error_type"]) or _by_place(wire)]
    hints.append(_of_encoding(wire))
    if "outside" in wire:
        hints.append(_CONSENT.format(wire["outside"]))
    elif "suspects" in wire and "irreversible" not in wire:
        hints.append(_UNVERIFIED if searched else _UNNAMED)
    if ignoring:
        hints.append(f"Not ignored: {_why_not_ignored(wire, refusal)}.")
    return " ".join(hint for hint in hints if hint) or None


def asking_for_consent(hint: str | None, reason: str) -> str:
    """The hint, once a search has been stopped."""
    before = (hint or "").replace(_UNNAMED, "").partition(_CONSENT.partition("{")[0])[0]
    return f"{before.strip()} {_CONSENT.format(reason)}".strip()


def too_many_runs(reason: str, failure: str = "") -> Refused:
    message = (
        "To ignore records here, Spa would have to run your code a third time, and it stopped "
        f"because {reason}. Run the action in debug mode to find the records, then filter them out."
    )
    return Refused(f"{failure}\n{message}".strip(), slug="too-many-runs")


def _of_encoding(wire: WireCheckpoint) -> str | None:
    if wire["index"] is None:
        return None
    pickled, sketch, _ = wire["window"][wire["index"] - wire["window_start"]]
    # With no sketch it is built-in data, which unpickles with no code run.
    record = pickle.loads(pickled) if pickled and not sketch else None
    return _NOT_UTF8 if isinstance(record, str) and re.search("[\ufffd\0]", record) else None


def _by_place(wire: WireCheckpoint) -> str | None:
    site = wire["site"]
    # A built-in that the user mapped has no frames either.
    is_users = site and site["transformation"] in _MAPPING and site["from_user"]
    if not (wire["frames"] or is_users):
        known = (hint for text, hint in _IN_SPARKS_CODE.items() if re.search(text, wire["message"]))
        if hint := next(known, None):
            return hint
    if site is None or wire["index"] is None:
        return None
    if "form" in site and (hint := _for_udf(wire, site)):
        return hint
    if _COMBINERS.search(site["transformation"]):
        return "This value does not combine with the others. Convert or filter it first."
    if site["transformation"].startswith(("mapPartitions", "foreachPartition")):
        return "The function passes on this partition without the record. Handle it in the loop."
    return None


def _for_udf(wire: WireCheckpoint, site: WireSite) -> str | None:
    kind = site["transformation"]
    if not wire["frames"] and _REFUSED_RESULT.fullmatch(wire["error_type"]):
        return "Spark cannot use the result. Return the declared type, length and columns."
    if kind in ("pandas_udf", "arrow_udf", "arrow_udtf", "mapInPandas", "mapInArrow"):
        return "This row fails its whole batch. Handle its values, or filter it out first."
    if "applyIn" in kind or kind in ("agg", "over"):
        return "The function fails on this group. Handle such groups, or filter them out first."
    return None


def _why_not_ignored(wire: WireCheckpoint, refusal: str | None) -> str:
    site = wire["site"]
    if wire.get("boundary") == "file":
        return "the rows of an unreadable file cannot be counted"
    if refusal:
        return f"Spa does not drop records here, as {refusal}"
    if wire.get("outside") == CANNOT_CONFINE:
        return "that takes a search. Once you have agreed to one, resume with ignore"
    if "outside" in wire:
        return f"that takes a search. {_WITHOUT_IGNORING}"
    if "irreversible" in wire:
        reason = wire["irreversible"]
        return f"Spa cannot put the function back as it was, since {reason}. {_WITHOUT_IGNORING}"
    if wire.get("in_jvm"):
        return (
            "no one row is at fault, or other steps have seen it and Spa cannot take it out before "
            "them. To drop it where it fails, cache() the DataFrame that the expression reads"
        )
    if site is None:
        crashed = wire["error_type"] in DEADLY
        return "resume with ignore to drop it" if crashed else "it could not be tied to one record"
    if wire["index"] is None:
        return "this fault is not the record's"
    if "merges_partials" in site:
        return (
            "it is a partial result, and the rows in it were shuffled without being counted. "
            "Resume with ignore, which shuffles them again, or skip the value"
        )
    if not (site["from_user"] or site["transformation"] in (PICKLING, *SORTS)):
        return "it failed in a function that Spark or a library supplied"
    if "form" in site:
        return (
            "this function is outside ignore_exceptions, or Spa cannot take a row out of the plan "
            "where it is called. Filter the row out, or ask for a null with keep_rows. If the "
            "query reads the function's DataFrame twice, cache() that"
        )
    return "this function is outside ignore_exceptions, or its call had already passed output on"
