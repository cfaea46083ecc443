"""`inputs.Inputs` on Spark Connect. Only the server's explanation sees into views and tables."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, types
from pyspark.sql.types import StructType

from spa_jupyter.spark.connect.definitions import python_sources_of
from spa_jupyter.spark.connect.plan.nodes import Relation
from spa_jupyter.spark.connect.plan.requests import Request
from spa_jupyter.spark.files import as_typed, file_of
from spa_jupyter.spark.inputs import SELF_DESCRIBING, Files, FileScan, Inputs, PythonSource
from spa_jupyter.spark.sql.text import quoted

_SCAN = re.compile(
    r"^\(\d+\) Scan (\w+) .*\n(?:.+\n)*?Location: \w+ \[(.*?)(, \.\.\. \d+ entries)?\]\n"
    r"((?:.+\n)*?)ReadSchema: (.*)",
    re.MULTILINE,
)
_FIELD_NAME = re.compile(r"(?<=[<,])([^<>,:]+):")


class ConnectInputs(Inputs):
    def __init__(self, session: SparkSession, request: Request, dataframe: Callable[[], Any]):
        self._session, self._dataframe = session, dataframe
        self._reads = [node.relation for node in request.nodes if node.relation.kind == "read"]
        self._has_text = any(node.relation.kind == "sql" for node in request.nodes)

    @property
    def session(self) -> SparkSession:
        return self._session

    def file_scans(self) -> list[Files]:
        readers, unread = [], []
        for read in (each for each in self._reads if each.paths):
            format = read.format or str(self._session.conf.get("spark.sql.sources.default"))
            try:
                schema, files = read.frame.schema, sorted(map(file_of, read.frame.inputFiles()))
                readers.append(FileScan(self._session, format, files, schema, None, read.options))
            except PySparkException:  # it fails as it infers a schema
                unread.append(FileScan.of_paths(self._session, format, read.paths, read.options))
        if unread or (dataframe := self._dataframe()) is None:
            return [*unread]
        explained = _SCAN.findall(dataframe._explain_string(mode="formatted"))
        files = sorted(map(file_of, dataframe.inputFiles()))
        return [self._scan(readers, files, *each) for each in dict.fromkeys(explained)]

    def may_have_several_scans(self) -> bool:
        may_read_views = self._has_text or not all(each.paths for each in self._reads)
        return may_read_views or len(self._reads) > 1

    def _scan(
        self,
        readers: list[FileScan],
        all_files: list[str],
        format: str,
        first_path: str,
        more_paths: str,
        filters: str,
        columns: str,
    ) -> FileScan:
        root, used = as_typed(first_path), None
        with suppress(PySparkException):
            text = _FIELD_NAME.sub(lambda m: f"{quoted(m[1])}:", columns)
            parsed = types._parse_datatype_string(text)
            used = parsed if isinstance(parsed, StructType) else None

        def is_beneath(file: str) -> bool:
            return file == root or file.startswith(f"{root}/")

        is_exact = used is not None and "PartitionFilters" not in filters
        for own in readers:
            if own.format == format.lower() and any(map(is_beneath, own.files)):
                if own.format != "csv":
                    return replace(own, schema=used or None, is_exact=is_exact)
                return replace(own, used=None if used is None else used.names, is_exact=is_exact)
        files = list(filter(is_beneath, all_files))
        is_exact = is_exact and bool(files) and not more_paths
        if format in SELF_DESCRIBING:
            return FileScan(self._session, format, files, used or None, is_exact=is_exact)
        return FileScan(self._session, "text", files, is_exact=is_exact)  # its options are unknown

    def python_sources(self) -> list[PythonSource]:
        classes = python_sources_of(self._session.client)
        sources = [
            _source(each, classes[each.format]) for each in self._reads if each.format in classes
        ]
        return [each for at, each in enumerate(sources) if each not in sources[:at]]

    def local_decimals(self) -> list[tuple[DataFrame, StructType]]:
        return []


def _source(read: Relation, pickled: bytes) -> PythonSource:
    options = {**read.options, **({"path": read.paths[0]} if len(read.paths) == 1 else {})}
    return PythonSource(read.message.read.data_source.format, pickled, options, read.frame.schema)
