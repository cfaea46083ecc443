"""Gives a DataFrame's action a plan that can drop the rows on which a UDF fails."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.classic.bridge import bridge_of, new_instance
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.classic_names import JavaObject

_READS_NAMED_COLUMNS = ("approxQuantile", "corr", "cov", "crosstab", "freqItems", "pivot")


def with_row_filters(
    job: JobGraph, submission: Submission, functions: frozenset[str], reads_unused: bool
) -> Submission:
    """The same call on an equivalent plan, which becomes the job's root."""
    udfs = _udfs_among(functions)
    if not (udfs and job.reads_dataframe) or job.sql:
        return submission
    columns, counts = columns_read(job.context, submission), submission.method == "count"
    return with_rewritten_plans(
        job,
        submission,
        lambda holder: filtered(job.context, holder, udfs, columns, counts, reads_unused),
    )


def with_rewritten_plans(
    job: JobGraph, submission: Submission, rewrite: Callable[[Any], Any]
) -> Submission:
    """`rewrite` gives another Dataset or writer, which becomes the job's root, or else None."""

    def rewritten(holder: Any) -> Any:
        found = rewrite(holder) if isinstance(holder, JavaObject) else None
        if found is not None:
            job.add_root(found)
        return holder if found is None else found

    if submission.method == "sql":
        rewritten(job.root)
        return submission
    target, arguments = rewritten(submission.target), tuple(map(rewritten, submission.arguments))
    send = submission.send if target is submission.target else getattr(target, submission.method)
    return replace(submission, target=target, arguments=arguments, send=send)


def columns_read(context: Any, submission: Submission) -> str | None:
    """A text that names them, or None for all. A UDF in any other column must drop no row."""
    if submission.method in ("count", "isEmpty"):
        return ""
    if submission.method in _READS_NAMED_COLUMNS:
        return " ".join(map(str, submission.arguments))
    if submission.method in ("fit", "evaluate") and isinstance(submission.target, JavaObject):
        named: str | None = _rewriter(context).columnsOf(submission.target)
        return named
    return None


def filtered(
    context: Any,
    holder: Any,
    udfs: list[str] | None,
    columns: str | None = None,
    counts: bool = False,
    reads_unused: bool = True,
) -> Any:
    """A Dataset or writer like this one, or None if it has no call to move. None is every UDF."""
    bridge = bridge_of(context).java
    return _rewriter(context).rewritten(holder, udfs, columns, counts, reads_unused, bridge)


def filter_caches(job: JobGraph, functions: Iterable[str], reads_unused: bool) -> None:
    """The rewriting gives the caches their steps in place. The job's root has its own already."""
    if (udfs := _udfs_among(functions)) and job.reads_dataframe and not job.sql:
        filtered(job.context, job.root, udfs, reads_unused=reads_unused)


def unfiltered(job: JobGraph, functions: Iterable[str]) -> frozenset[str]:
    """Those of these UDFs that no step of the job's plan can drop a row for."""
    if not (udfs := _udfs_among(functions)):
        return frozenset()
    found = _rewriter(job.context).unmoved(job.java, udfs)
    return frozenset(found[n] for n in range(len(found)))  # py4j is slow to end an iteration


def _udfs_among(functions: Iterable[str]) -> list[str]:
    return sorted(each for each in functions if each.startswith("udf-"))


def _rewriter(context: Any) -> Any:
    return new_instance(context, "DropRows")
