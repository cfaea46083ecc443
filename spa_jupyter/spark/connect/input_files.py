"""Has a Connect server list a failed action's input files again, if they have changed."""

from contextlib import suppress
from typing import Any

from pyspark.errors import AnalysisException

from spa_jupyter.spark.connect.plan.requests import Tree
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.file_times import file_changed_since
from spa_jupyter.spark.rows.sql_text import dotted_names


class ConnectInputFiles:
    def __init__(self, session: Any, tree: Tree | None, tag: str, started: float) -> None:
        self._session, self._tree, self._tag, self._started = session, tree, tag, started

    def changed(self) -> dict[int, str]:
        """A client is not told what the server listed, so it goes by the files' times."""
        return {
            number: file
            for number, relation in self._reads()
            if (file := file_changed_since(self._session, self._places_of(relation), self._started))
        }

    def list_again(self, changed: dict[int, str]) -> None:
        catalog = self._session.catalog
        for number, relation in self._reads():
            # The server keeps analysed plans, each with its list of files, by their messages.
            relation.common.source_info = self._tag
            if number in changed:
                for path in relation.read.data_source.paths:
                    catalog.refreshByPath(path)
                for table in self._tables_in(relation):
                    catalog.refreshTable(table)

    def _reads(self) -> list[tuple[int, Any]]:
        nodes = enumerate(self._tree.nodes if self._tree else ())
        return [(number, node.relation) for number, node in nodes if node.kind in ("read", "sql")]

    def _tables_in(self, relation: Any) -> list[str]:
        if table := relation.read.named_table.unparsed_identifier:
            return [table]
        tables = []
        for name in sorted(dotted_names(relation.sql.query)):
            with suppress(AnalysisException), unlogged():
                tables += [name] if self._session.catalog.tableExists(name) else []
        return tables

    def _places_of(self, relation: Any) -> list[str]:
        places = list(relation.read.data_source.paths)
        for table in self._tables_in(relation):
            places += self._session.table(table).inputFiles()
        return places
