"""Which of a failed action's finished work a fresh run would do otherwise, and its removal."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from spa_jupyter.debugging.actions.lifecycle import FailedAction
from spa_jupyter.debugging.ignoring.dropping import functions_at
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.rdd.pipeline import Shape
from spa_jupyter.executor.wire import Override
from spa_jupyter.model.fixing import OldWork, Scope
from spa_jupyter.patching.patcher import Patcher, Reach, is_dataset
from spa_jupyter.patching.values import same
from spa_jupyter.spark.backend import Job, Outputs
from spa_jupyter.spark.classic.dataset_origins import origin_of, sites_of
from spa_jupyter.spark.classic.rdds.definitions import conversions_in
from spa_jupyter.spark.classic.rdds.graph import dataframes_behind, functions_behind_checkpoints
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.jobs import new_job
from spa_jupyter.spark.pipelines import have_same_steps
from spa_jupyter.spark.unpickling import load_command, load_steps

_ZIP_WITH_INDEX = "RDD.zipWithIndex.<locals>.func"
_ONE_TO_ONE = (Shape.MAP, Shape.MAP_VALUES, Shape.KEY_BY)


@dataclass(frozen=True)
class Stale:
    """All that follows these is stale too."""

    code: frozenset[str]
    """The functions whose finished work is an older code's."""
    records: frozenset[str]
    """Those that must run again in any scope, as after a skip was undone."""
    files: dict[int, str]
    """The sources whose files have changed, each with one of those."""


def find(session: Session, failed: FailedAction, reach: Reach, ignores: bool) -> Stale:
    job = failed.job
    ran = {Override(*each) for each in failed.job_context.config.overrides}
    now = session.overrides.by_checkpoint.values()
    undone = ran - {each.override for each in now}
    added = {each.override for each in now if each.failed_job != job.tag} - ran
    records = functions_at(job, [*undone, *added])
    if ignores:
        records |= _uncounted_map_sides(session, job)
    return Stale(old_code(failed, reach), records, failed.inputs.changed() if failed.inputs else {})


def _uncounted_map_sides(session: Session, job: Job) -> set[str]:
    """To ignore a partial result, the map tasks must run again and count the rows in it."""
    outlines = (group.outline for group in session.failures.by_signature.values())
    sites = (outline.wire["site"] for outline in outlines)
    merging = {site["function"] for site in sites if site and "merges_partials" in site}
    return set(map(job.graph.map_side_of, merging & job.graph.holders.keys()))


def old_code(failed: FailedAction, reach: Reach) -> frozenset[str]:
    job = failed.job
    functions = reach.functions | failed.fix.old_code
    if reach.modules and (outputs := job.outputs()):
        # Records bring their class's module with them, whether or not a function names it.
        sources = outputs.parallelized_with(reach.modules)
        functions |= job.graph.functions_in(job.graph.downstream(sources))
    return frozenset(functions)


def old_work(failed: FailedAction, code: frozenset[str]) -> OldWork:
    """What Spark holds that passed through these functions."""
    job = failed.job
    outputs = job.outputs() if code and job.is_live else None
    return outputs.work_through(code, failed.results) if outputs else OldWork()


def doubt(failed: FailedAction, patcher: Patcher, reach: Reach, stale: Stale) -> str | None:
    """Why running the stale work again would still not give a fresh run's result."""
    if reach.redefined_around:
        return f"{reach.redefined_around[0]} has changed, and it made some of the job's functions"
    if reach.changed_in_place:
        name = reach.changed_in_place[0]
        return f"{name} has changed in place (to apply that, run {name} = {name}.copy())"
    for name, (old, new) in rebound_inputs(failed, patcher).items():
        if not have_same_steps(old, new, same):
            return f"{name} has been defined again with other steps"
    if failed.job.backend.supports_rdds and (
        reason := _doubt_of_rdds(failed, patcher, reach, stale)
    ):
        return reason
    call = failed.call
    since, before = sites_of(filter(None, map(origin_of, _datasets_of(call.receiver))))
    if argument := patcher.changed_argument({(call.name, (call.file, call.line)), *since}, before):
        return f"{argument} has changed, and the action was defined with its old value"
    return None


def has_other_schema(failed: FailedAction) -> bool:
    """Whether `toDF` would infer other types from the new code. Call it once that is in place."""
    dataframes = _datasets_of(failed.call.receiver)[1:]
    for conversion in {each for dataframe in dataframes for each in conversions_in(dataframe)}:
        with suppress(Exception), unlogged():  # the resume will meet that error too
            if conversion.has_other_schema and conversion.has_other_schema():
                return True
    return False


def _datasets_of(receiver: Any) -> list[Any]:
    """The receiver, and then the DataFrames that it is, writes or comes from."""
    origin = origin_of(receiver)
    return [receiver, *dataframes_behind(origin and origin.dataset())]


def _doubt_of_rdds(
    failed: FailedAction, patcher: Patcher, reach: Reach, stale: Stale
) -> str | None:
    job = failed.job
    outputs = job.outputs() if reach.classes else None
    if outputs and outputs.parallelized_with(reach.classes, by_value=True):
        return "the records given to parallelize carry the old version of a class"
    if _has_stale_checkpoint(failed, patcher, stale):
        return "a checkpoint holds what the old code made, and cannot be computed again"
    if _has_stale_indexes(job, patcher, stale):
        return "zipWithIndex has counted the records as they were before the change"
    if not job.reads_dataframe and _has_stale_broadcast(failed, patcher):
        return "the old code ran for a join or a subquery when a DataFrame was turned into an RDD"
    return None


def rebound_inputs(failed: FailedAction, patcher: Patcher) -> dict[str, tuple[Any, Any]]:
    """The action's datasets whose variables now hold other datasets."""
    return {
        name: (old, new)
        for name, (old, new) in patcher.rebound_datasets().items()
        if is_dataset(new) and failed.job.reads(failed.call.receiver, old)
    }


def remove(failed: FailedAction, stale: Stale, scope: Scope | None) -> None:
    """Call it before the job's functions are replaced: a UDF's id is a digest of its code."""
    if outputs := failed.job.outputs():
        _remove_outputs(failed, outputs, stale, scope)
    if failed.inputs:
        failed.inputs.list_again(stale.files)
    failed.job.renew(failed.call.receiver)  # it may have been planned with what has gone


def ends_in_barrier(job: Job) -> bool:
    outputs = job.outputs()
    return outputs is not None and outputs.ends_in_barrier()


def keeps_results(failed: FailedAction, stale: Stale, scope: Scope | None) -> bool:
    """Whether the last stage's finished tasks are spared."""
    if failed.results is None or stale.records or stale.files or ends_in_barrier(failed.job):
        return False
    return scope is Scope.FAILED or (scope is None and not stale.code)


def running_again(failed: FailedAction, stale: Stale) -> set[str]:
    """The functions of which a resume with no scope may run finished tasks again."""
    job, graph = failed.job, failed.job.graph
    starts = graph.holding(stale.code | stale.records | failed.job_context.config.dropping)
    starts |= stale.files.keys()
    if not keeps_results(failed, stale, None):
        starts |= {*job.roots, *graph.upstream(job.roots, across_shuffles=False)}
    return graph.functions_in(starts | graph.downstream(starts))


def repeats_finished_tasks(failed: FailedAction, stale: Stale) -> bool:
    """Whether a resume with no scope would run a finished task of the last stage again."""
    if (outputs := failed.job.outputs()) is None:
        return True  # there is no telling which have finished
    if failed.results is None:
        return any(stage.done for stage in failed.job.status()[0][-1:])
    finished = outputs.finished_results(failed.results)
    return bool(finished) and not keeps_results(failed, stale, None)


def _remove_outputs(
    failed: FailedAction, outputs: Outputs, stale: Stale, scope: Scope | None
) -> None:
    if failed.results and keeps_results(failed, stale, scope):
        outputs.forget_unreported(failed.results, failed.reports)
    elif failed.results:
        failed.free_results()
    outputs.forget_for_resume(set(stale.files))
    if scope is Scope.ALL:
        outputs.forget(failed.job.graph.holders)
        return
    outputs.forget(stale.records | stale.code if scope is None else stale.records)
    if scope is Scope.PERSISTED:
        outputs.forget_since_last_cache()


def _has_stale_checkpoint(failed: FailedAction, patcher: Patcher, stale: Stale) -> bool:
    graph = failed.job.graph
    files = {each.number for each in graph.vertices if each.kind.endswith("CheckpointRDD")}
    saved = [each for each in graph.vertices if any(parent in files for parent, _ in each.edges)]
    if any(stale.code.intersection(vertex.functions) for vertex in saved):
        return True
    return bool(saved) and patcher.affects(functions_behind_checkpoints(failed.call.receiver))


def _has_stale_broadcast(failed: FailedAction, patcher: Patcher) -> bool:
    """`DataFrame.rdd` computes its broadcasts and subqueries once, and its RDD holds the rows."""
    job = failed.job
    for dataframe in dataframes_behind(failed.call.receiver):
        plan = new_job(job.context)
        plan.leave()
        plan.add_dataframe(dataframe)
        graph = plan.graph
        joins = [vertex.number for vertex in graph.vertices if vertex.kind == "Join"]
        held = graph.functions_in(graph.upstream(joins)) | (
            graph.holders.keys() - job.graph.holders.keys()
        )
        if held and patcher.affects([load_command(plan, function) for function in held]):
            return True
    return False


def _has_stale_indexes(job: Job, patcher: Patcher, stale: Stale) -> bool:
    """`zipWithIndex` counts each partition when it is called, and keeps the counts in its code."""
    graph = job.graph
    fed = graph.downstream(graph.holding(stale.code) | stale.files.keys())
    for function, (number, *_) in graph.holders.items():
        if (graph.vertices[number].partitions or 0) < 2:
            continue
        if _ZIP_WITH_INDEX.encode() not in job.original_bytes(function):
            continue
        steps = load_steps(job, function)
        ends = [at for at, step in enumerate(steps) if step.closure == _ZIP_WITH_INDEX]
        before = steps[: max(ends, default=0)]
        while before and before[-1].shape in _ONE_TO_ONE:
            before.pop()
        if ends and (number in fed or patcher.affects([step.function for step in before])):
            return True
    return False
