"""What an action leaves behind in the cluster, and how to take it back."""

import json
from collections.abc import Iterable

from spa_jupyter.executor.wire import Report
from spa_jupyter.model.fixing import OldWork
from spa_jupyter.spark.classic.bridge import tools_of
from spa_jupyter.spark.classic.job import Job, Results


class Outputs:
    """The cached blocks and shuffle files that appear from the first `remember` on."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._java = tools_of(job.context).outputs(job.java)

    def remember(self) -> None:
        self._java.remember()

    def outlive_action(self, functions: set[str]) -> bool:
        """Whether anything that passed through these functions is kept for later actions."""
        graph = self._job.graph
        touched = self._touched(functions)
        kept = any(
            (vertex.cached and vertex.number in touched)
            or any(how == "shuffle" and parent in touched for parent, how in vertex.edges)
            for vertex in graph.vertices
        )
        return kept or self.in_dataframe_cache(functions)

    def in_dataframe_cache(self, functions: set[str]) -> bool:
        return not self._java.cachedPlansWith(sorted(functions)).isEmpty()

    def forget(self, functions: set[str]) -> None:
        """Remove those that passed through any of these functions."""
        if functions and self._job.is_live:
            self._java.forget(sorted(self._touched(functions)))
            self._java.forgetCachedPlans(sorted(functions))

    def forget_after(self, sources: set[int]) -> None:
        """Remove those that were computed from these vertices."""
        if sources:
            self._java.forget(sorted(sources | self._job.graph.downstream(sources)))
            self._java.forgetCachedPlansOver(sorted(sources))

    def forget_unfinished_barrier_stages(self) -> None:
        self._java.forgetUnfinishedBarrierStages()

    def ends_in_barrier(self) -> bool:
        return not self._job.reads_dataframe and bool(self._job.root.isBarrier())

    def forget_since_last_cache(self) -> None:
        graph, chosen, waiting = self._job.graph, set(), list(self._job.roots)
        while waiting:
            vertex = graph.vertices[waiting.pop()]
            if not vertex.cached and vertex.number not in chosen:
                chosen.add(vertex.number)
                waiting += [parent for parent, _ in vertex.edges]
        self._java.forget(sorted(chosen))

    def forget_unreported(self, results: Results, reports: list[Report]) -> None:
        """A task that ends just after the failure keeps its result, but loses its accumulators."""
        graph, root = self._job.graph, self._job.roots[0]
        stage = graph.functions_in({root, *graph.upstream([root], across_shuffles=False)})
        if any(function.startswith("rdd-") for function in stage):  # no other task need report
            reported = {each["partition"] for each in reports if stage & set(each["functions"])}
            self._java.keepOnly(results.kept, sorted(reported))

    def finished_tasks(self, results: Results | None) -> int:
        return int(self._java.finishedTasks(results and results.kept))

    def finished_results(self, results: Results) -> int:
        return int(self._java.blocksOf(results.kept))

    def work_through(self, functions: set[str], results: Results | None) -> OldWork:
        kept = None if results is None or self.ends_in_barrier() else results.kept
        found = self._java.workThrough(sorted(self._touched(functions)), sorted(functions), kept)
        return OldWork(*json.loads(found))

    def parallelized_with(self, names: Iterable[str], by_value: bool = False) -> set[int]:
        """The sources whose records may name these modules or, `by_value`, hold these classes."""
        job, marker = self._job, "_make_skeleton_" if by_value else ""
        inputs = tools_of(job.context).inputs()
        return {
            vertex.number
            for vertex in job.graph.vertices
            if vertex.kind == "ParallelCollectionRDD"
            and inputs.pickles(job.java.value(vertex.number), sorted(names), marker)
        }

    def _touched(self, functions: set[str]) -> set[int]:
        holders = self._job.graph.holding(functions)
        return holders | self._job.graph.downstream(holders)
