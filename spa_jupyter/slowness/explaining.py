"""Explains one run against those before it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.slowness import ExplanationData, PastRun, RunTime
from spa_jupyter.slowness import baseline
from spa_jupyter.slowness.causal_graph import FACTORS, ROOT, evaluated, scores
from spa_jupyter.slowness.event_logs import read_event_log
from spa_jupyter.slowness.evidence import Evidence, KeysOf

_NO_SHARE = 1e-9
_COLD = (
    "This run had its Spark session's first job, and so also waited for workers to start and code "
    "to be compiled. The earlier runs did not."
)


def explained(
    run: RunTime, earlier: Sequence[RunTime], keys_of: KeysOf = lambda stage: ""
) -> ExplanationData:
    """`earlier` is oldest first."""
    usual = baseline.chosen(earlier, run.cold)
    graph, before, after = baseline.compared([each.metrics for each in usual], run.metrics)
    score = scores(graph, before, after)
    shares = {name: sum(score[leaf] for leaf in factor.leaves) for name, factor in FACTORS.items()}
    evidence = Evidence(run, usual, keys_of)
    ranked = sorted(shares, key=lambda name: -abs(shares[name]))
    causes = [
        evidence.cause(name, shares[name]) for name in ranked if abs(shares[name]) > _NO_SHARE
    ]
    anomalous, notes = baseline.is_slow(run.seconds, earlier, run.cold), run.notes
    if run.cold and sum(each.cold for each in usual) < len(usual) / 2:
        notes += (_COLD,)
        warming = sum(share for name, share in shares.items() if FACTORS[name].warms_up)
        if anomalous and not baseline.is_slow(run.seconds - warming, earlier, run.cold):
            anomalous = None
    counted = {id(each) for each in usual}
    return ExplanationData(
        run,
        evaluated(graph, before)[ROOT],
        anomalous,
        tuple(causes),
        tuple(PastRun(each.started, each.seconds, id(each) in counted) for each in earlier),
        {
            name: median(each.metrics.get(name, 0) for each in usual)
            for name in run.metrics
            if usual
        },
        notes,
    )


def explained_logs(paths: Sequence[Path]) -> ExplanationData:
    """The last against the others. The notes are those of all."""
    if not paths:
        raise BadOption(
            "Give at least one event log. The last is explained against the others.",
            slug="bad-event-log",
        )
    *earlier, run = map(read_event_log, paths)
    data = explained(run, earlier)
    notes = (*(note for each in earlier for note in each.notes), *data.notes)
    return replace(data, notes=tuple(dict.fromkeys(notes)))
