"""Which of a stopped action's finished work a fresh run would do otherwise, and its removal."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from spa_jupyter.debugging.actions.stopped import Stopped
from spa_jupyter.debugging.ignoring.dropping import functions_at
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.rdd.pipeline import Shape
from spa_jupyter.executor.wire import Override
from spa_jupyter.model.fixing import OldWork, Scope
from spa_jupyter.patching.likeness import same
from spa_jupyter.patching.patcher import Patcher, Reach, is_dataset
from spa_jupyter.spark.classic.dataset_origins import origin_of, sites_of
from spa_jupyter.spark.classic.job import Job
from spa_jupyter.spark.classic.outputs import Outputs
from spa_jupyter.spark.classic.rdds.converted import dataframes_behind
from spa_jupyter.spark.classic.rdds.definitions import conversions_in, functions_behind_checkpoints
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.pipelines import have_same_steps, is_read_by
from spa_jupyter.spark.session import is_connect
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


def find(session: Session, stopped: Stopped, reach: Reach, ignores: bool) -> Stale:
    job = stopped.job_context.job
    ran = {Override(*each) for each in stopped.job_context.config.overrides}
    now = {id: override for id, (override, _) in session.skipped.items()}
    undone = ran - set(now.values())
    added = {each for id, each in now.items() if id not in stopped.failing_records} - ran
    records = functions_at(job, [*undone, *added])
    if ignores:
        records |= _uncounted_map_sides(session, job)
    return Stale(
        old_code(stopped, reach), records, stopped.inputs.changed() if stopped.inputs else {}
    )


def _uncounted_map_sides(session: Session, job: Job) -> set[str]:
    """To ignore a partial result, the map tasks must run again and count the rows in it."""
    outlines = (group.outline for group in session.failures.by_signature.values())
    sites = (outline.wire["site"] for outline in outlines)
    merging = {site["function"] for site in sites if site and "merges_partials" in site}
    return set(map(job.graph.map_side_of, merging & job.graph.holders.keys()))


def old_code(stopped: Stopped, reach: Reach) -> frozenset[str]:
    job = stopped.job_context.job
    functions = reach.functions | stopped.old_code
    if reach.modules and not is_connect(job.context):
        # Records bring their class's module with them, whether or not a function names it.
        sources = Outputs(job).parallelized_with(reach.modules)
        functions |= job.graph.functions_in(job.graph.downstream(sources))
    return frozenset(functions)


def old_work(stopped: Stopped, code: frozenset[str]) -> OldWork:
    """What Spark holds that passed through these functions."""
    job = stopped.job_context.job
    if not code or is_connect(job.context) or not job.is_live:
        return OldWork()
    return Outputs(job).work_through(set(code), stopped.results)


def doubt(stopped: Stopped, patcher: Patcher, reach: Reach, stale: Stale) -> str | None:
    """Why running the stale work again would still not give a fresh run's result."""
    job = stopped.job_context.job
    if reach.redefined_around:
        return f"{reach.redefined_around[0]} has changed, and it made some of the job's functions"
    if reach.changed_in_place:
        name = reach.changed_in_place[0]
        return f"{name} has changed in place (to apply that, run {name} = {name}.copy())"
    for name, (old, new) in rebound_inputs(stopped, patcher).items():
        if not have_same_steps(old, new, same):
            return f"{name} has been defined again with other steps"
    if not is_connect(job.context) and (reason := _classic_doubt(stopped, patcher, reach, stale)):
        return reason
    call = stopped.call
    since, before = sites_of(filter(None, map(origin_of, _datasets_of(call.receiver))))
    if argument := patcher.changed_argument({(call.name, (call.file, call.line)), *since}, before):
        return f"{argument} has changed, and the action was defined with its old value"
    return None


def has_other_schema(stopped: Stopped) -> bool:
    """Whether `toDF` would infer other types from the new code. Call it once that is in place."""
    dataframes = _datasets_of(stopped.call.receiver)[1:]
    for conversion in {each for dataframe in dataframes for each in conversions_in(dataframe)}:
        with suppress(Exception), unlogged():  # the resume will meet that error too
            if conversion.has_other_schema and conversion.has_other_schema():
                return True
    return False


def _datasets_of(receiver: Any) -> list[Any]:
    """The receiver, and then the DataFrames that it is, writes or comes from."""
    origin = origin_of(receiver)
    return [receiver, *dataframes_behind(origin and origin.dataset())]


def _classic_doubt(stopped: Stopped, patcher: Patcher, reach: Reach, stale: Stale) -> str | None:
    job = stopped.job_context.job
    if reach.classes and Outputs(job).parallelized_with(reach.classes, by_value=True):
        return "the records given to parallelize carry the old version of a class"
    if _has_stale_checkpoint(stopped, patcher, stale):
        return "a checkpoint holds what the old code made, and cannot be computed again"
    if _has_stale_indexes(job, patcher, stale):
        return "zipWithIndex has counted the records as they were before the change"
    if not job.reads_dataframe and _has_stale_broadcast(stopped, patcher):
        return "the old code ran for a join or a subquery when a DataFrame was turned into an RDD"
    return None


def rebound_inputs(stopped: Stopped, patcher: Patcher) -> dict[str, tuple[Any, Any]]:
    """The action's datasets whose variables now hold other datasets."""
    return {
        name: (old, new)
        for name, (old, new) in patcher.rebound_datasets().items()
        if is_dataset(new) and is_read_by(stopped.job_context.job, stopped.call.receiver, old)
    }


def remove(stopped: Stopped, stale: Stale, scope: Scope | None) -> None:
    """Call it before the job's functions are replaced: a UDF's id is a digest of its code."""
    job = stopped.job_context.job
    if not is_connect(job.context):
        _remove_outputs(stopped, stale, scope)
    if stopped.inputs:
        stopped.inputs.list_again(stale.files)
    if not is_connect(job.context):
        job.renew(stopped.call.receiver)  # it may have been planned with what has gone


def keeps_results(stopped: Stopped, stale: Stale, scope: Scope | None) -> bool:
    """Whether the last stage's finished tasks are spared."""
    job = stopped.job_context.job
    if stopped.results is None or stale.records or stale.files or Outputs(job).ends_in_barrier():
        return False
    return scope is Scope.FAILED or (scope is None and not stale.code)


def running_again(stopped: Stopped, stale: Stale) -> set[str]:
    """The functions of which a resume with no scope may run finished tasks again."""
    job, graph = stopped.job_context.job, stopped.job_context.job.graph
    starts = graph.holding(stale.code | stale.records | stopped.job_context.config.dropping)
    starts |= stale.files.keys()
    if not keeps_results(stopped, stale, None):
        starts |= {*job.roots, *graph.upstream(job.roots, across_shuffles=False)}
    return graph.functions_in(starts | graph.downstream(starts))


def repeats_finished_tasks(stopped: Stopped, stale: Stale) -> bool:
    """Whether a resume with no scope would run a finished task of the last stage again."""
    job = stopped.job_context.job
    if is_connect(job.context):
        return True  # a client is not told of tasks
    if stopped.results is None:
        return any(stage.done for stage in job.status()[0][-1:])
    finished = Outputs(job).finished_results(stopped.results)
    return bool(finished) and not keeps_results(stopped, stale, None)


def _remove_outputs(stopped: Stopped, stale: Stale, scope: Scope | None) -> None:
    job = stopped.job_context.job
    outputs = Outputs(job)
    if stopped.results and keeps_results(stopped, stale, scope):
        outputs.forget_unreported(stopped.results, stopped.reports)
    elif stopped.results:
        stopped.results.free()
        stopped.results = None
    outputs.forget_unfinished_barrier_stages()
    outputs.forget_after(set(stale.files))
    if scope is Scope.ALL:
        outputs.forget(set(job.graph.holders))
        return
    outputs.forget(set(stale.records | stale.code if scope is None else stale.records))
    if scope is Scope.PERSISTED:
        outputs.forget_since_last_cache()


def _has_stale_checkpoint(stopped: Stopped, patcher: Patcher, stale: Stale) -> bool:
    graph = stopped.job_context.job.graph
    files = {each.number for each in graph.vertices if each.kind.endswith("CheckpointRDD")}
    saved = [each for each in graph.vertices if any(parent in files for parent, _ in each.edges)]
    if any(stale.code.intersection(vertex.functions) for vertex in saved):
        return True
    return bool(saved) and patcher.affects(functions_behind_checkpoints(stopped.call.receiver))


def _has_stale_broadcast(stopped: Stopped, patcher: Patcher) -> bool:
    """`DataFrame.rdd` computes its broadcasts and subqueries once, and its RDD holds the rows."""
    job = stopped.job_context.job
    for dataframe in dataframes_behind(stopped.call.receiver):
        plan = Job(job.context, f"{job.action}-plan")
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
