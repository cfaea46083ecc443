"""`inputs.Inputs` on classic Spark, read from the job's plans and RDDs in the JVM."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.bridge import class_of, new_instance
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.classic.plan.files import items
from spa_jupyter.spark.classic.text_files import text_in_blocks
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.inputs import Files, FileScan, Inputs, PythonSource, RddFiles
from spa_jupyter.spark.jvm_values import schema_from_json

_FORMAT = re.compile(r"(Parquet|Orc|Avro|CSV|Json|Xml|Binary|Text)FileFormat")
_DECIMAL = re.compile(r'"(type|elementType|keyType|valueType)":"decimal\(\d+,\s*-?\d+\)"')
_NEVER_SPLIT = 1 << 60


class ClassicInputs(Inputs):
    def __init__(self, job: JobGraph, call: Call, dataframe: Callable[[], Any]) -> None:
        self._job, self._call, self._dataframe = job, call, dataframe

    @property
    def session(self) -> SparkSession:
        dataframe = self._dataframe()
        session: Any = dataframe.sparkSession if dataframe else SparkSession._instantiatedSession
        return session  # type: ignore[no-any-return]

    @cached_property
    def _java(self) -> Any:
        return new_instance(self._job.context, "Scans")

    def _each(self, *kinds: str) -> Iterator[Any]:
        job = self._job
        read = sorted({*job.roots, *job.graph.upstream(job.roots)})
        return (job.java.value(n) for n in read if job.graph.vertices[n].kind in kinds)

    def file_scans(self) -> list[Files]:
        if self._call.name.startswith("read.") and not self._job.roots:
            return [self._of_reader()]
        described = []
        if self._dataframe() is not None and self._job.reads_dataframe:
            described += json.loads(self._java.ofDataset(self._job.root))
        described += [
            json.loads(self._java.ofFileScanRdd(rdd)) for rdd in self._each("FileScanRDD")
        ]
        scans: list[Files] = [self._scan(**each) for each in described]
        for rdd in self._each("HadoopRDD", "NewHadoopRDD", "WholeTextFileRDD"):
            paths = {as_typed(each): each for each in json.loads(self._java.filesOf(rdd))}
            scans.append(RddFiles(list(paths), partial(self._read, rdd, paths)))
        return scans

    def may_have_several_scans(self) -> bool:
        return sum(each.kind == "LogicalRelation" for each in self._job.graph.vertices) > 1

    def _read(self, rdd: Any, paths: dict[str, str], files: Sequence[str]) -> None:
        if class_of(rdd) == "WholeTextFileRDD":  # each of its partitions has many files
            text_in_blocks(self._job.context, list(files), _NEVER_SPLIT, None).java.count()
        else:
            self._java.read(rdd, [paths[each] for each in files])

    def _scan(
        self, format: str, files: list[str], schema: str, all_columns: str = "", **rest: Any
    ) -> FileScan:
        known = _FORMAT.search(format)
        name = {"binary": "binaryFile"}.get(short := known[1].lower(), short) if known else format
        used = schema_from_json(schema)
        scan = FileScan(self.session, name, sorted(map(as_typed, files)), used or None, **rest)
        if name != "csv":
            return scan
        if not all_columns:  # without the reader's options, only the bytes can be tested
            return replace(scan, format="text", schema=None)
        return replace(scan, schema=schema_from_json(all_columns), used=used.names)

    def _of_reader(self) -> FileScan:
        """Of a call such as `read.parquet`, which failed as it inferred a schema."""
        with routed(lambda submission: submission):  # nothing is sent
            reading = self._call.perform(None)
        reader = json.loads(new_instance(self._job.context, "Writers").describe(reading.target))
        given, options = next(iter(reading.arguments), None), reader.get("options", {})
        given = options["path"] if given is None else given
        paths = [given] if isinstance(given, str) else items(given)
        format = reader["format"].lower() if reading.method == "load" else reading.method
        return FileScan.of_paths(self.session, format, paths, options)

    def python_sources(self) -> list[PythonSource]:
        found = filter(None, map(self._java.pythonSource, self._each("DataSourceV2Relation")))
        sources = [
            PythonSource(
                each[0],
                bytes(each[1]),
                json.loads(each[2]),
                schema_from_json(each[3]),
            )
            for each in found
        ]
        return [each for at, each in enumerate(sources) if each not in sources[:at]]

    def local_decimals(self) -> list[tuple[DataFrame, StructType]]:
        session, found = self.session, {}
        for plan in self._each("LogicalRDD"):
            schema, rdd = plan.schema().json(), plan.rdd()
            # `createDataFrame` unpickles the rows, makes arrays of them, and then SQL's rows.
            if _DECIMAL.search(schema) and "SerDeUtil" in rdd.toDebugString():
                as_text = _DECIMAL.sub(r'"\1":"string"', schema)
                arrays = rdd.dependencies().head().rdd()
                rows = session._jsparkSession.applySchemaToPythonRDD(arrays, as_text)
                found[rdd.id()] = DataFrame(rows, session), schema_from_json(schema)
        return list(found.values())
