"""Has a Connect server list a failed action's input files again, if they have changed."""

from contextlib import suppress

from pyspark.errors import AnalysisException, PySparkException

from spa_jupyter.spark.connect.plan.nodes import Relation
from spa_jupyter.spark.connect.plan.requests import Request
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.files import file_changed_since
from spa_jupyter.spark.sql.text import Sql


class ConnectInputFiles:
    def __init__(self, request: Request, tag: str, started: float) -> None:
        self._tag, self._started = tag, started
        relations = enumerate(node.relation for node in request.nodes)
        self._reads = {number: each for number, each in relations if each.kind in ("read", "sql")}

    def changed(self) -> dict[int, str]:
        """A client is not told what the server listed, so it goes by the files' times."""
        return {
            number: file
            for number, read in self._reads.items()
            if (file := file_changed_since(read.session, _places_of(read), self._started))
        }

    def list_again(self, changed: dict[int, str]) -> None:
        for number, read in self._reads.items():
            # The server keeps analysed plans, each with its list of files, by their messages.
            read.message.common.source_info = self._tag
            if number in changed:
                for path in read.paths:
                    read.session.catalog.refreshByPath(path)
                for table in _tables_in(read):
                    read.session.catalog.refreshTable(table)


def _tables_in(read: Relation) -> list[str]:
    if table := read.message.read.named_table.unparsed_identifier:
        return [table]
    tables = []
    for name in sorted(Sql.of(read.message.sql.query).tables):
        with suppress(AnalysisException), unlogged():
            tables += [name] if read.session.catalog.tableExists(name) else []
    return tables


def _places_of(read: Relation) -> list[str]:
    places = list(read.paths)
    for name in _tables_in(read):
        # To list them is to optimize, which evaluates a view's local rows and may fail on those.
        with suppress(PySparkException), unlogged():
            places += read.session.table(name).inputFiles()
    return places
