"""Keeps tasks' reports, and works out how many records an action read and how many it dropped.

Spark may compute a partition several times. Every figure is therefore filed under a key that is
the same each time, and figures under one key are merged by taking the largest.
"""

import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from spa_jupyter.debugging.failures.captured import tell_faults
from spa_jupyter.debugging.failures.groups import Key
from spa_jupyter.debugging.ignoring.jvm_drops import IN_JVM, JvmDrops, drops_in
from spa_jupyter.executor.capture.chunks import Chunks, items_in
from spa_jupyter.executor.isolation.spool import Spool
from spa_jupyter.executor.udf.row_filter import OUT_OF_ROOM
from spa_jupyter.executor.wire import SHOWN_REJECTS, Report, Tally, WireCheckpoint, WireGroup
from spa_jupyter.spark.graph import Graph
from spa_jupyter.spark.rejected_rows import StepCount
from spa_jupyter.spark.stored_chunks import fetched, remove_files

KEPT_REJECTS = 100_000
"""From each task."""
_KEPT_BYTES = 32_000_000
"""Of a run's rejects, compressed. The first that are shown are kept in any case."""
KEPT_CHECKPOINTS = 100
Functions = tuple[str, ...]

# Their tasks each run several partitions, under one number.
_MERGING = ("CoalescedRDD", "CoalesceExec", "coalesce", "CartesianRDD")


class RejectBudget:
    """An action's reports have one while it runs, and a run has one for all that it keeps."""

    def __init__(self) -> None:
        self._left = _KEPT_BYTES

    def take(self, chunks: Iterable[bytes]) -> bool:
        """Returns whether there was room for them."""
        if fits := (size := sum(map(len, chunks))) <= self._left:
            self._left -= size
        return fits


class _OnDisk:
    """Stands for a list of chunks."""

    def __init__(self, owner: "TaskReports", spool: Spool, chunks: list[bytes]) -> None:
        self._owner, self._spool = owner, spool  # the spool is closed with its owner
        self._spans = []
        for chunk in map(fetched, chunks):
            end = spool.append(chunk)
            self._spans.append((end - len(chunk), end))

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[bytes]:
        return (self._spool.read(*span) for span in self._spans)


class TaskReports:
    """In bounded memory, however many tasks there are. With `keeps_all`, rejects go to disk."""

    def __init__(self, keeps_all: bool = False) -> None:
        self._keeps_all = keeps_all
        self._spool: Spool | None = None
        self._lock = threading.Lock()
        self._reports: list[Report] = []
        self._outlines: dict[tuple[str, str], WireCheckpoint] = {}
        self._budget = RejectBudget()
        self._kept: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)

    @property
    def all(self) -> list[Report]:
        with self._lock:
            return list(self._reports)

    def receive(self, report: Report) -> None:
        tell_faults(report["faults"])
        sent = [
            *report["rows"],
            *(chunk for each in report["tallies"] for chunk in each["rejects"]),
        ]
        with self._lock:
            for tally in report["tallies"]:
                self._trim(tally, report["partition"])
            rows = self._fitting(report["rows"], report["step"], report["partition"], None)
            if len(rows) < len(report["rows"]):
                (end := Chunks()).add(OUT_OF_ROOM)
                rows += end.finished()
            self._reports.append({**report, "rows": rows, "hits": None, "faults": []})
        remove_files(sent)

    def _trim(self, tally: Tally, partition: int) -> None:
        place = tally["place"]
        tally["rejects"] = self._fitting(tally["rejects"], place, partition, tally["records"])
        for signature, group in tally["groups"].items():
            site = group["outline"]["site"]
            named = (site["function"] if site else place) + place, signature
            group["outline"] = self._outlines.setdefault(named, group["outline"])
            held = len(group["checkpoints"])
            if not self._among_first(KEPT_CHECKPOINTS, (place, signature), partition, held):
                group["checkpoints"] = []

    def _fitting(
        self, chunks: list[bytes], place: str, partition: int, count: int | None
    ) -> list[bytes]:
        if not chunks:
            return chunks
        if self._keeps_all:
            if self._spool is None:
                self._spool = Spool()
                weakref.finalize(self, self._spool.close)
            return cast(list[bytes], _OnDisk(self, self._spool, chunks))
        count = sum(1 for _ in items_in(chunks[:1])) if count is None else count
        is_shown = self._among_first(SHOWN_REJECTS, (place, ""), partition, count)
        if self._budget.take(chunks):
            return chunks
        return chunks[:1] if is_shown else []

    def _among_first(self, most: int, what: tuple[str, str], partition: int, count: int) -> bool:
        kept = self._kept[what]
        if sum(held for earlier, held in kept.items() if earlier < partition) >= most:
            return False
        kept[partition] = count
        return True


@dataclass(frozen=True)
class Entry:
    """What was dropped at one place, from one partition."""

    key: Key
    partition: int
    count: int
    """In rows."""
    records: int
    """Fewer, if groups were dropped."""
    groups: dict[str, WireGroup]
    rejects: list[bytes]
    rows: list[bytes] | None
    """The whole rows behind the rejects, if a step of the plan dropped them."""
    in_jvm: JvmDrops | None = None
    """Such an entry is of all partitions, which Spark may cut otherwise in the next action."""

    def count_in(self, functions: frozenset[str]) -> int:
        if self.in_jvm:
            return self.count if self.in_jvm.step in functions else 0
        counts = [g["count"] for g in self.groups.values() if function_of(g) in functions]
        return min(self.count, sum(counts))


@dataclass(frozen=True)
class _Step:
    functions: Functions
    reads: dict[Key, int]
    entries: list[Entry]


def function_of(group: WireGroup) -> str:
    site = group["outline"]["site"]
    return site["function"] if site else ""


class Counts:
    def __init__(
        self, graph: Graph, reports: list[Report], in_jvm: Sequence[StepCount] = ()
    ) -> None:
        self._graph, self._in_jvm = graph, in_jvm
        self.entries: dict[Key, Entry] = {}
        self.exact = True
        self._reads: dict[Functions, dict[Key, int]] = defaultdict(dict)
        self._later_steps: list[_Step] = []
        """Those whose rows an earlier step has read, perhaps with the same functions."""
        self._with_user_code: set[str] = set()
        udfs: dict[Functions, list[Report]] = defaultdict(list)
        steps: dict[tuple[str, Functions], list[Report]] = defaultdict(list)
        self._rows: dict[str, list[bytes]] = {}
        """The whole rows behind each worker's rejects."""
        for report in reports:
            if report["has_user_code"]:
                self._with_user_code.update(report["functions"])
            if report["source"]:
                self._add_report(report, (report["source"], report["partition"]), ())
            elif report["functions"] and report["step"]:
                steps[report["step"], report["functions"]].append(report)
            elif report["functions"]:
                udfs[report["functions"]].append(report)
            elif report["step"]:
                self._rows[report["worker"]] = report["rows"]
        self._add_udfs(udfs)
        for (step, functions), found in steps.items():
            self._add_step(step, functions, found)
        for identity, drops in drops_in(in_jvm).items():
            key, groups = (IN_JVM, 0, identity), {drops.group["outline"]["signature"]: drops.group}
            self.entries[key] = Entry(key, 0, drops.count, drops.count, groups, [], None, drops)
        python = graph.holding(self._with_user_code)
        in_line = graph.upstream(python) | graph.downstream(python) if in_jvm else set()
        self._beside_python = {step for n in in_line for step in graph.vertices[n].row_drops}
        """The steps in the JVM whose rows the user's Python code has counted too."""
        self._counted = [each for each in self._reads if self._reads_users_records(each)]

    def inputs(self, within: set[str] | None = None) -> dict[Key, int]:
        """The records that entered the action's guarded code, or the part of it named."""
        steps = [each for each in self._in_jvm if within is None or each.step in within]
        first = [each for each in steps if each.is_first] or steps

        def reads(meet_python: bool) -> dict[Key, int]:
            chosen = (each for each in first if (each.step in self._beside_python) == meet_python)
            return _merged({(each.data, each.partition, 0): each.read} for each in chosen)

        shared = max(self._python_inputs(within), reads(True), key=lambda each: sum(each.values()))
        return _merged([shared, reads(False)])

    def _python_inputs(self, within: set[str] | None) -> dict[Key, int]:
        counted = [each for each in self._counted if within is None or within & set(each)]
        graph = self._graph
        fed = graph.downstream(graph.holding(f for each in counted for f in each))
        first = [each for each in counted if graph.holding(each) - fed]
        later = (step.reads for step in self._later_steps if step.functions in counted)
        return _merged(self._reads[each] for each in first or counted) or _merged(later)

    def read_everything(self) -> bool:
        """False if a finished shuffle or a cache spared some of the input from being read."""
        graph = self._graph
        fed = graph.downstream(graph.holding(graph.holders))
        sources = [v for v in graph.vertices if v.partitions is not None and v.number not in fed]
        read = _merged(self._reads.values())
        parents = (str(graph.vertices[vertex.edges[0][0]].rdd) for vertex in sources)
        return all(
            (parent, partition) in read
            for vertex, parent in zip(sources, parents, strict=True)
            for partition in range(vertex.partitions or 0)
        )

    def later_stages(self, functions: frozenset[str]) -> list[tuple[int, int, WireGroup]]:
        """Records dropped and read, and a sample, for each later stage that dropped some."""
        first = self._python_inputs(None).keys()
        stages: dict[frozenset[Key], list[Entry]] = defaultdict(list)
        reads: dict[str, dict[Key, int]] = {}
        for entry in self.entries.values():
            if entry.count_in(functions) and not entry.in_jvm:
                function = self._reader_of(next(iter(entry.groups.values())))
                if function not in reads:
                    reads[function] = self._stage_input(function)
                stages[frozenset(reads[function])].append(entry)
        figures = []
        for keys, entries in stages.items():
            sample = next(iter(entries[0].groups.values()))
            read = reads[self._reader_of(sample)]
            if not keys & first:
                within = [each for part, found in stages.items() if part <= keys for each in found]
                dropped = sum(entry.count_in(functions) for entry in within)
                figures.append((dropped, sum(read.values()), sample))
        for step in self._later_steps:
            if entries := [each for each in step.entries if each.count_in(functions)]:
                dropped = sum(entry.count_in(functions) for entry in entries)
                sample = next(iter(entries[0].groups.values()))
                figures.append((dropped, sum(step.reads.values()), sample))
        return figures + list(self._later_jvm_steps(functions))

    def _later_jvm_steps(self, functions: frozenset[str]) -> Iterator[tuple[int, int, WireGroup]]:
        steps: dict[str, list[StepCount]] = defaultdict(list)
        for each in self._in_jvm:
            if each.step in functions and (each.step in self._beside_python or not each.is_first):
                steps[each.step].append(each)
        for parts in steps.values():
            if found := list(drops_in(parts).values()):
                dropped = sum(each.count for each in found)
                yield dropped, sum(each.read for each in parts), found[0].group

    def _reader_of(self, group: WireGroup) -> str:
        """The function that read the dropped rows. Those of a partial result are a map task's."""
        function, site = function_of(group), group["outline"]["site"]
        return self._graph.map_side_of(function) if site and "merges_partials" in site else function

    def _stage_input(self, function: str) -> dict[Key, int]:
        graph = self._graph
        holders = graph.holding([function])
        if not function.startswith("rdd-"):
            # A plan does not show its shuffles, so a UDF fed by Python is a stage of its own.
            own = self._python_inputs({function})
            fed = graph.functions_in(graph.upstream(holders)) & self._with_user_code
            return {(function, *key): read for key, read in own.items()} if fed else own
        # A cache or a union splits a stage's Python into several functions.
        stage = graph.functions_in(holders | graph.upstream(holders, across_shuffles=False))
        return self._python_inputs(stage)

    def _add_report(
        self,
        report: Report,
        reading: Key,
        suffix: Key,
        later: _Step | None = None,
        rows: list[bytes] | None = None,
    ) -> None:
        reads = self._reads[report["functions"]]
        reads = later.reads if later else reads
        reads[reading] = max(report["read"], reads.get(reading, 0))
        for tally in report["tallies"]:
            key = (tally["place"], report["partition"], *suffix)
            figures = tally["count"], tally["records"], tally["groups"], tally["rejects"]
            entry = Entry(key, report["partition"], *figures, rows)
            if key not in self.entries or entry.count > self.entries[key].count:
                self.entries[key] = entry
            if later:
                later.entries.append(entry)

    def _add_step(self, step: str, functions: Functions, reports: list[Report]) -> None:
        """Such a step is evaluated once for each row, however often its functions are applied."""
        data, later = step.partition("/")[0], None
        if step.endswith("+"):
            self._later_steps.append(later := _Step(functions, {}, []))
        tasks: dict[int, dict[int, list[Report]]] = defaultdict(lambda: defaultdict(list))
        for report in reports:
            tasks[report["partition"]][report["attempt"]].append(report)
        for partition, attempts in tasks.items():
            self._note_stages([report for each in attempts.values() for report in each])
            workers = max(attempts.values(), key=lambda each: sum(r["read"] for r in each))
            for turn, report in enumerate(workers):
                suffix = (data, report["read"], report["fingerprint"], *([turn] if turn else []))
                rows = self._rows.get(report["worker"])
                self._add_report(report, (data, partition, turn), suffix, later, rows)

    def _note_stages(self, seen: list[Report]) -> None:
        """In another stage, the same partition number can hold other rows."""
        stages = {(r["read"], r["fingerprint"]): r["stage"] for r in seen}.values()
        self.exact &= len(set(stages)) == 1 or not any(report["tallies"] for report in seen)

    def _add_udfs(self, udfs: dict[Functions, list[Report]]) -> None:
        """Spark may evaluate a UDF once for a filter, and again for the rows that pass it."""
        chosen = {each: self._evaluations(each, reports) for each, reports in udfs.items()}
        counted: set[str] = set()
        for functions in sorted(
            chosen, key=lambda f: (-sum(r["read"] for r in chosen[f]), -len(f))
        ):
            data = leaves_of(self._graph, functions)
            repeats: Counter[int] = Counter()
            for report in chosen[functions]:
                partition = report["partition"]
                tallies = [self._without(tally, counted) for tally in report["tallies"]]
                report = {**report, "tallies": [tally for tally in tallies if tally["count"]]}
                suffix = (data, report["read"], report["fingerprint"])
                self._add_report(report, (data, partition, repeats[partition]), suffix)
                repeats[partition] += 1
            counted.update(f for f in functions if self._applied_only_in(functions, f))

    def _applied_only_in(self, functions: Functions, function: str) -> bool:
        return self._graph.applications[function] <= functions.count(function)

    def _evaluations(self, functions: Functions, reports: list[Report]) -> list[Report]:
        by_partition: dict[int, list[Report]] = defaultdict(list)
        for report in reports:
            by_partition[report["partition"]].append(report)
        once = all(self._applied_only_in(functions, function) for function in functions)
        later = self._graph.downstream(self._graph.holding(functions), across_shuffles=False)
        once = once and not any(self._graph.vertices[n].kind in _MERGING for n in later)
        chosen = []
        for seen in by_partition.values():
            distinct = list({(r["read"], r["fingerprint"]): r for r in seen}.values())
            if once:
                chosen.append(max(distinct, key=lambda report: report["read"]))
                self._note_stages(seen)
            else:
                chosen += distinct
                self.exact &= len(seen) == 1 or not any(report["tallies"] for report in seen)
        return chosen

    def _without(self, tally: Tally, counted: set[str]) -> Tally:
        groups = {name: g for name, g in tally["groups"].items() if function_of(g) not in counted}
        if len(groups) == len(tally["groups"]):
            return tally
        self.exact &= len({function_of(group) for group in groups.values()}) <= 1
        count = sum(group["count"] for group in groups.values())
        records = sum(group["records"] for group in groups.values())
        return {**tally, "groups": groups, "count": count, "records": records}

    def _reads_users_records(self, functions: Functions) -> bool:
        """False for the Python that Spark runs to make a DataFrame, such as `createDataFrame`'s."""
        if self._with_user_code & set(functions):
            return True
        if not any(self._reads[functions].values()):  # it only makes a range
            return False
        graph = self._graph
        readers = graph.downstream(graph.holding(functions), into_sql=False)
        return bool(self._with_user_code & graph.functions_in(readers))


def leaves_of(graph: Graph, functions: Iterable[str]) -> frozenset[object]:
    """What stands for the data beneath some UDFs, in this action and in others."""
    vertices = (graph.vertices[number] for number in graph.upstream(graph.holding(functions)))
    return frozenset((vertex.leaf, vertex.rdd) for vertex in vertices if not vertex.edges)


def _merged(readings: Iterable[dict[Key, int]]) -> dict[Key, int]:
    merged: dict[Key, int] = {}
    for reads in readings:
        for key, read in reads.items():
            merged[key] = max(read, merged.get(key, 0))
    return merged
