"""Runs every check on a dataset, and on the RDDs or DataFrames that it was converted from."""

from typing import Any

from spa_jupyter.checks.determinism import RddPipeline, inspect_frame
from spa_jupyter.checks.persistence import mistakes_behind, where
from spa_jupyter.checks.probes import Probe, Result, run_probes
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import Finding
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.classic.dataset_history import ancestors, origin_of
from spa_jupyter.spark.classic.probing import leaving_no_trace
from spa_jupyter.spark.classic.rdds.graph import operation_of, parents_of
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.datasets import context_of
from spa_jupyter.spark.marks import require_dataset
from spa_jupyter.spark.session import require_running


def check(dataset: Any, file: str, line: int) -> tuple[list[Finding], list[str]]:
    """The findings, and what could not be checked."""
    require_dataset(dataset, "check")
    if not backend_of(dataset).supports_rdds:
        raise Refused(
            "spa.check needs a classic Spark session, not Spark Connect.",
            slug="needs-classic-spark",
        )
    require_running(context := context_of(dataset))
    checked_at, result = where((file, line)), Result()
    probes: list[Probe] = []
    mistakes: list[Finding] = []
    with leaving_no_trace(context, dataset) as caches:
        datasets = [dataset]
        for each in datasets:
            if (origin := origin_of(each)) is None:
                continue
            mistakes += [m for m in mistakes_behind(origin, caches.is_empty) if m not in mistakes]
            if isinstance(each, RDD):
                pipeline = RddPipeline(each, checked_at)
                probes += pipeline.inspect(result)
                sources = [parents_of(r)[0] for r in pipeline.rdds if operation_of(r) == "rdd"]
            else:
                probes += inspect_frame(each, origin, checked_at, result)
                tables = (made for made in ancestors(origin) if not made.is_rdd)
                sources = [p.dataset() for made in tables for p in made.parents if p.is_rdd]
            datasets += [source for source in sources if not any(source is d for d in datasets)]
        run_probes(context, probes, result)
    # A loop defines the same step many times.
    findings = {(f.kind, f.where, f.message.partition("\n")[0]): f for f in result.findings}
    return [*findings.values(), *mistakes], list(dict.fromkeys(result.notes))
