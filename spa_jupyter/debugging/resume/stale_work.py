"""Which of a failed action's finished work a fresh run would do otherwise, and its removal."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.actions.lifecycle import FailedAction
from spa_jupyter.debugging.ignoring.dropping import functions_at
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.rdd.pipeline import Shape
from spa_jupyter.executor.wire import Override
from spa_jupyter.model.fixing import OldWork, Scope
from spa_jupyter.patching.patcher import Reach, is_dataset
from spa_jupyter.patching.values import same
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.classic.dataset_history import origin_of, sites_of
from spa_jupyter.spark.classic.rdds.definitions import conversions_in
from spa_jupyter.spark.classic.rdds.graph import dataframes_behind, functions_behind_checkpoints
from spa_jupyter.spark.datasets import have_same_steps, new_job
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.unpickling import load_command, load_steps

_ZIP_WITH_INDEX = "RDD.zipWithIndex.<locals>.func"
_ONE_TO_ONE = (Shape.MAP, Shape.MAP_VALUES, Shape.KEY_BY)


class StaleWork:
    """All that follows its `code`, `records` and `files` is stale too."""

    def __init__(self, session: Session, failed: FailedAction, reach: Reach, ignores: bool) -> None:
        self._failed, self._reach, self._receiver = failed, reach, failed.call.receiver
        self._job, self._patcher = failed.job, failed.patcher
        ran = {Override(*each) for each in failed.job_context.config.overrides}
        now = session.overrides.by_checkpoint.values()
        self._keeps_every_row = not (ignores or now or ran or session.options.mode.ignores)
        undone = ran - {each.override for each in now}
        added = {each.override for each in now if each.failed_job != self._job.tag} - ran
        self.records = functions_at(self._job, [*undone, *added])
        """The functions that must run again in any scope, as after a skip was undone."""
        if ignores:
            # To ignore a partial result, the map tasks must run again and count the rows in it.
            sites = (group.outline.site for group in session.failures.by_signature.values())
            merging = {site["function"] for site in sites if site and "merges_partials" in site}
            graph = self._job.graph
            self.records |= set(map(graph.map_side_of, merging & graph.holders.keys()))
        self.code = old_code(failed, reach)
        """The functions whose finished work is an older code's."""
        self.files = failed.inputs.changed() if failed.inputs else {}
        """The sources whose files have changed, each with one of those."""

    def doubt(self) -> str | None:
        """Why running the stale work again would still not give a fresh run's result."""
        if names := self._reach.redefined_around:
            return f"{names[0]} has changed, and it made some of the job's functions"
        if self._reach.changed_in_place:
            name = self._reach.changed_in_place[0]
            return f"{name} has changed in place (to apply that, run {name} = {name}.copy())"
        for name, (old, new) in rebound_inputs(self._failed).items():
            if not have_same_steps(old, new, same):
                return f"{name} has been defined again with other steps"
        if self._job.backend.supports_rdds and (reason := self._doubt_of_rdds()):
            return reason
        call = self._failed.call
        since, before = sites_of(filter(None, map(origin_of, _datasets_of(call.receiver))))
        sites = {(call.name, (call.file, call.line)), *since}
        if argument := self._patcher.changed_argument(sites, before):
            return f"{argument} has changed, and the action was defined with its old value"
        return None

    def spread_to_accumulators(self, scope: Scope | None) -> set[int]:
        """Returns those that would count a task twice. All that added to them must run again."""
        added_to = self._failed.accumulators.added_to() if self._failed.accumulators else set()
        if not added_to or scope in (Scope.FAILED, Scope.PERSISTED):
            return set()
        held = {function: ids & added_to for function, ids in self._patcher.accumulators().items()}
        if scope is Scope.ALL:
            return {id for ids in held.values() for id in ids}
        while True:
            twice = {id for function in self._running_again() for id in held.get(function, ())}
            sharing = {function for function, ids in held.items() if ids & twice}
            if sharing <= self.records:
                return twice
            self.records |= sharing

    def keeps_results(self, scope: Scope | None) -> bool:
        """Whether the last stage's finished tasks are spared."""
        if self._failed.results is None or self.records or self.files or ends_in_barrier(self._job):
            return False
        if self._failed.fix.edits:  # the edited plan has other RDDs
            return False
        return scope is Scope.FAILED or (scope is None and not self.code)

    def _running_again(self) -> set[str]:
        """The functions of which a resume with no scope may run finished tasks again."""
        graph = self._job.graph
        starts = graph.holding(self.code | self.records | self._failed.job_context.config.dropping)
        starts |= self.files.keys()
        if not self.keeps_results(None):
            starts |= {*self._job.roots, *graph.upstream(self._job.roots, across_shuffles=False)}
        return graph.functions_in(starts | graph.downstream(starts))

    def repeats_finished_tasks(self) -> bool:
        """Whether a resume with no scope would run a finished task of the last stage again."""
        if (outputs := self._job.outputs()) is None:
            return True  # there is no telling which have finished
        if self._failed.results is None:
            return any(stage.done for stage in self._job.status()[0][-1:])
        finished = outputs.finished_results(self._failed.results)
        return bool(finished) and not self.keeps_results(None)

    def remove(self, scope: Scope | None) -> None:
        """Call it before the job's functions are replaced: a UDF's id is a digest of its code."""
        if outputs := self._job.outputs():
            if self._failed.results and self.keeps_results(scope):
                outputs.forget_unreported(self._failed.results, self._failed.reports)
            elif self._failed.results:
                self._failed.free_results()
            outputs.forget_for_resume(set(self.files))
            if scope is Scope.ALL:
                outputs.forget(self._job.graph.holders)
            else:
                outputs.forget(self.records | self.code if scope is None else self.records)
            if scope is Scope.PERSISTED:
                outputs.forget_since_last_cache()
        self._remove_stages(scope)
        if self._failed.inputs:
            self._failed.inputs.list_again(self.files)
        if self._job.jvm:
            self._job.jvm.renew(self._receiver)  # it may have been planned with what has gone

    def _remove_stages(self, scope: Scope | None) -> None:
        if scope in (Scope.ALL, Scope.PERSISTED):  # none of them is beneath a cache
            self._failed.forget_stages()
        elif stages := self._failed.stages:
            stages.forget(self.records if scope else self.records | self.code, self.files)
            edits = self._failed.fix.edits if scope and self._keeps_every_row else ()
            alike = bool(edits) and all(each.moves_alike() for each in edits)
            stages.accept_old_code(self.code, expressions=alike)
            is_stale = self.records or self.files or (self._failed.fix.edits and not alike)
            stages.accept_results(bool(scope and self._keeps_every_row and not is_stale))
            if scope is None:
                stages.forget_doubtful()

    def _doubt_of_rdds(self) -> str | None:
        outputs = self._job.outputs() if self._reach.classes else None
        if outputs and outputs.parallelized_with(self._reach.classes, by_value=True):
            return "the records given to parallelize carry the old version of a class"
        if self._has_stale_checkpoint():
            return "a checkpoint holds what the old code made, and cannot be computed again"
        if self._has_stale_indexes():
            return "zipWithIndex has counted the records as they were before the change"
        if not self._job.reads_dataframe and self._has_stale_broadcast():
            return (
                "the old code ran for a join or a subquery when a DataFrame was turned into an RDD"
            )
        return None

    def _has_stale_checkpoint(self) -> bool:
        graph = self._job.graph
        files = {each.number for each in graph.vertices if each.kind.endswith("CheckpointRDD")}
        saved = [each for each in graph.vertices if files & {parent for parent, _ in each.edges}]
        if any(self.code.intersection(vertex.functions) for vertex in saved):
            return True
        return bool(saved) and self._patcher.affects(functions_behind_checkpoints(self._receiver))

    def _has_stale_broadcast(self) -> bool:
        """`DataFrame.rdd` computes broadcasts and subqueries once, and its RDD holds the rows."""
        for dataframe in dataframes_behind(self._receiver):
            plan = new_job(self._job.context)
            plan.leave()
            assert plan.jvm  # only a back end with RDDs is asked
            plan.jvm.add_dataframe(dataframe)
            graph = plan.graph
            joins = [vertex.number for vertex in graph.vertices if vertex.kind == "Join"]
            held = graph.functions_in(graph.upstream(joins))
            held |= graph.holders.keys() - self._job.graph.holders.keys()
            if held and self._patcher.affects([load_command(plan, function) for function in held]):
                return True
        return False

    def _has_stale_indexes(self) -> bool:
        """`zipWithIndex` counts each partition when called, and keeps the counts in its code."""
        graph = self._job.graph
        fed = graph.downstream(graph.holding(self.code) | self.files.keys())
        for function, (number, *_) in graph.holders.items():
            if (graph.vertices[number].partitions or 0) < 2:
                continue
            if _ZIP_WITH_INDEX.encode() not in self._job.original_bytes(function):
                continue
            steps = load_steps(self._job, function)
            ends = [at for at, step in enumerate(steps) if step.closure == _ZIP_WITH_INDEX]
            before = steps[: max(ends, default=0)]
            while before and before[-1].shape in _ONE_TO_ONE:
                before.pop()
            counted = [step.function for step in before]
            if ends and (number in fed or self._patcher.affects(counted)):
                return True
        return False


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
    work = old_outputs(failed, code)
    if not (failed.stages and failed.job.is_live):
        return work
    staged = failed.stages.old_work(code, [each.old for each in failed.fix.edits])
    return replace(work, tasks=work.tasks + staged.tasks, seconds=work.seconds + staged.seconds)


def old_outputs(failed: FailedAction, code: frozenset[str]) -> OldWork:
    """The same without a query's stages, of which only the resume can tell what it keeps."""
    job = failed.job
    outputs = job.outputs() if code and job.is_live else None
    return outputs.work_through(code, failed.results) if outputs else OldWork()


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


def rebound_inputs(failed: FailedAction) -> dict[str, tuple[Any, Any]]:
    """The action's datasets whose variables now hold other datasets."""
    return {
        name: (old, new)
        for name, (old, new) in failed.patcher.rebound_datasets().items()
        if is_dataset(new) and failed.job.reads(failed.call.receiver, old)
    }


def ends_in_barrier(job: Job) -> bool:
    outputs = job.outputs()
    return outputs is not None and outputs.ends_in_barrier()
