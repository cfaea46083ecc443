"""Has the workers try user code, and words what they find."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark import cloudpickle

from spa_jupyter.executor.by_value.subjects import Subject
from spa_jupyter.executor.by_value.trials import RAISED, Disagreement, disagreement, trying
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.values import Preview
from spa_jupyter.spark.classic.probing import in_other_pythons
from spa_jupyter.spark.previews import Previewer

_FROM_OUTSIDE = "Work such a value out once, on the driver, or derive it from the record."
_CAUSES = {
    "random": (
        "it draws random numbers",
        "Seed a generator of its own from the record, as in random.Random(record_id).",
    ),
    "again": (
        "it reads something that changes, such as the clock, a random source or shared state",
        _FROM_OUTSIDE,
    ),
    "state": (
        "it keeps state from one call to the next",
        "Each task has its own copy of that state. Use the record alone, or an operation made for "
        "this, such as distinct, zipWithIndex or an aggregate.",
    ),
    "clock": ("it reads the date or the time", _FROM_OUTSIDE),
    "hash": (
        "it depends on the Python process, as the order of a set and hash() do",
        "Sort a set before you use its order, and use hashlib in place of hash().",
    ),
}
_ANY_ORDER = (
    "Spark brings the values in any order and grouping. Make the function commutative and "
    "associative, with a neutral zero, or sort the values first."
)
_ANY_BATCHES = (
    "Spark cuts the batches as it likes. Work out what concerns several rows with an aggregate, a "
    "window or applyInPandas."
)


@dataclass
class Result:
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out."""


@dataclass(eq=False)
class Probe:
    name: str
    """Such as "map(parse)"."""
    where: str
    make: Callable[..., Subject]
    arguments: tuple[Any, ...]
    whole: bool = False
    """Whether an input is a partition or a batch, and not a record."""
    following: Sequence[Any] = ()
    inputs: list[bytes] = field(default_factory=list, repr=False)
    columns: Sequence[str] | None = None
    """The names of a UDF's arguments."""
    broadcasts: Sequence[Any] = ()


def run_probes(context: Any, probes: Sequence[Probe], result: Result) -> None:
    result.notes += [f"{p.name}, {p.where}, had no input to try." for p in probes if not p.inputs]
    if not (probes := [probe for probe in probes if probe.inputs]):
        return
    trials = [
        (cloudpickle.dumps((each.make, each.arguments, each.following)), each.inputs, each.whole)
        for each in probes
    ]
    # The thorough task moves the clock and upsets state, so it keeps off the usual workers.
    tasks = [trying(trials, thorough) for thorough in (False, True, False)]
    broadcasts = [each for probe in probes for each in probe.broadcasts]
    reports = in_other_pythons(context, tasks, broadcasts)
    for probe, (usual, _), (second, found), (third, _) in zip(probes, *reports, strict=True):
        if not found or found[0] not in _CAUSES:
            found = (
                disagreement("hash", usual, second) or disagreement("hash", usual, third) or found
            )
        if found:
            result.findings.append(_finding(probe, found))
        elif all(len(outputs) == 1 and str(outputs[0]).startswith(RAISED) for outputs, _ in usual):
            result.notes.append(f"{probe.name}, {probe.where}, {usual[0][0][0]} when it was tried.")


def _finding(probe: Probe, found: Disagreement) -> Finding:
    cause, number, first, then = found
    records = [*first, *then] if probe.whole else [pickle.loads(probe.inputs[number])]
    if probe.columns is not None and not probe.whole:
        records = [dict(zip(probe.columns, records[0], strict=True))]
    values = [] if probe.whole else [("record", records)]
    if cause in _CAUSES:
        reason, advice = _CAUSES[cause]
        summary = f"{probe.name} gives another result when it is run again: {reason}."
        values += [("one run", first), ("another", then)]
        return finding("nondeterministic", summary, values, advice, probe.where, records)
    what = "how its rows are batched" if probe.whole else "the order or grouping of its values"
    values += [("in one batch" if probe.whole else "in order", first), (cause, then)]
    advice = _ANY_BATCHES if probe.whole else _ANY_ORDER
    summary = f"{probe.name} depends on {what}."
    return finding("order_dependent", summary, values, advice, probe.where, records)


def finding(
    kind: str,
    summary: str,
    values: Sequence[tuple[str, Sequence[Any]]],
    advice: str,
    where: str,
    records: Sequence[Any] = (),
) -> Finding:
    """Each of `values` is a label, and one value or none."""
    previews = iter(Previewer(Masker()).previews(("", each[0]) for _, each in values if each))
    evidence = [(label, next(previews) if each else None) for label, each in values]
    message = "\n".join([Masker().text(summary), *_lines(evidence), advice])
    return _WithEvidence(kind, message, where, list(records), evidence=evidence)


@dataclass(frozen=True, repr=False)
class _WithEvidence(Finding):
    evidence: Sequence[tuple[str, Preview | None]] = ()
    """What the lines before the last in its message were written from."""

    def __repr__(self) -> str:
        return repr(as_shown(self))


def as_shown(found: Finding) -> Finding:
    """Under the privacy settings of now, which may not be those of the check."""
    mask = Masker().text
    if not isinstance(found, _WithEvidence):
        return replace(found, message=mask(found.message), where=mask(found.where))
    summary, *_, advice = found.message.rsplit("\n", len(found.evidence) + 1)
    message = "\n".join([mask(summary), *_lines(found.evidence), advice])
    return Finding(found.kind, message, mask(found.where), found.records)


def _lines(evidence: Sequence[tuple[str, Preview | None]]) -> Iterator[str]:
    previews = shareable([preview for _, preview in evidence])
    width = max((len(label) for label, _ in evidence), default=0) + 1
    for (label, _), preview in zip(evidence, previews, strict=True):
        text = preview.text.replace("\n", " ")[:300] if preview else "(nothing)"
        yield f"  {label + ':':<{width}} {text}"
