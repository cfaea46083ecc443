"""What an action leaves behind in the cluster, and how to take it back."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from spa_jupyter.executor.wire import Report
from spa_jupyter.model.fixing import OldWork
from spa_jupyter.spark.backend import Results
from spa_jupyter.spark.classic.bridge import tools_of
from spa_jupyter.spark.classic.job_graph import JobGraph


class ClassicOutputs:
    def __init__(self, job: JobGraph) -> None:
        self._job = job
        self._java = tools_of(job.context).outputs(job.java)

    def remember(self) -> None:
        self._java.remember()

    def outlive_action(self, functions: Iterable[str]) -> bool:
        graph = self._job.graph
        touched = self._touched(functions)
        kept = any(
            (vertex.cached and vertex.number in touched)
            or any(how == "shuffle" and parent in touched for parent, how in vertex.edges)
            for vertex in graph.vertices
        )
        return kept or self.in_dataframe_cache(functions)

    def in_dataframe_cache(self, functions: Iterable[str]) -> bool:
        return not self._java.cachedPlansWith(sorted(functions)).isEmpty()

    def forget(self, functions: Iterable[str]) -> None:
        if functions and self._job.is_live:
            self._java.forget(sorted(self._touched(functions)))
            self._java.forgetCachedPlans(sorted(functions))

    def cached_after(self, functions: Iterable[str]) -> list[object]:
        job, touched = self._job, sorted(self._touched(functions))
        cached = [job.java.value(n) for n in touched if job.graph.vertices[n].cached]
        if job.reads_dataframe and self.in_dataframe_cache(functions):
            cached.append(job.root)
        return cached

    @contextmanager
    def holding(self, datasets: Iterable[object]) -> Iterator[None]:
        held = []
        try:
            for dataset in datasets:
                if self._job.plans.hold(dataset):
                    held.append(dataset)
            yield
        finally:
            for dataset in held:
                self._job.plans.letGo(dataset)

    @contextmanager
    def holding_result(self) -> Iterator[None]:
        with self.holding([root := self._job.root]):
            self.compute([root])
            yield

    def compute(self, datasets: Iterable[object], *, all_columns: bool = False) -> None:
        for dataset in datasets:
            self._job.plans.drain(dataset, all_columns)

    def forget_for_resume(self, changed_sources: set[int]) -> None:
        self._java.forgetUnfinishedBarrierStages()
        if changed_sources:
            self._java.forget(sorted(changed_sources | self._job.graph.downstream(changed_sources)))
            self._java.forgetCachedPlansOver(sorted(changed_sources))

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
        graph, root = self._job.graph, self._job.roots[0]
        stage = graph.functions_in({root, *graph.upstream([root], across_shuffles=False)})
        if any(function.startswith("rdd-") for function in stage):  # no other task need report
            reported = {each["partition"] for each in reports if stage & set(each["functions"])}
            self._java.keepOnly(results.kept, sorted(reported))

    def finished_tasks(self, results: Results | None) -> int:
        return int(self._java.finishedTasks(results and results.kept))

    def finished_results(self, results: Results) -> int:
        return int(self._java.blocksOf(results.kept))

    def work_through(self, functions: Iterable[str], results: Results | None) -> OldWork:
        kept = None if results is None or self.ends_in_barrier() else results.kept
        found = self._java.workThrough(sorted(self._touched(functions)), sorted(functions), kept)
        return OldWork(*json.loads(found))

    def parallelized_with(self, names: Iterable[str], by_value: bool = False) -> set[int]:
        job, marker = self._job, "_make_skeleton_" if by_value else ""
        inputs = tools_of(job.context).inputs()
        return {
            vertex.number
            for vertex in job.graph.vertices
            if vertex.kind == "ParallelCollectionRDD"
            and inputs.pickles(job.java.value(vertex.number), sorted(names), marker)
        }

    def _touched(self, functions: Iterable[str]) -> set[int]:
        holders = self._job.graph.holding(functions)
        return holders | self._job.graph.downstream(holders)
