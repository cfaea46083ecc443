"""The whole rows of a flow's steps, losses and findings, which are fetched when a grid asks."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TypeVar

from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.flow.queries import Failed, Table, attempt
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.flow import FindingData, FlowData, InputData, StepData
from spa_jupyter.model.masking import Masker, is_secret_name
from spa_jupyter.model.masking.names import secrecy_of
from spa_jupyter.model.privacy import SETTINGS
from spa_jupyter.model.tables import PageRequest, RowQuery, TableData
from spa_jupyter.spark.held_rows import MOST_HELD, HeldRow, HeldRows
from spa_jupyter.spark.picked_rows import ordered, searched
from spa_jupyter.spark.row_values import row_of, rows_of

_Part = TypeVar("_Part", StepData, InputData, FindingData)


class FlowBrowser:
    """One thread at a time may use it."""

    def __init__(
        self,
        pipeline: Pipeline,
        data: FlowData,
        tables: Mapping[str, Table],
        masker: Masker,
        running: Callable[[], AbstractContextManager[None]],
        on_change: Callable[[FlowData], None] = lambda _: None,
    ) -> None:
        self.data, self.masker = data, masker
        self._pipeline, self._tables = pipeline, tables
        self._running, self._on_change = running, on_change
        self._held: tuple[object, HeldRows, int] | None = None
        self._whole: set[str] = set()
        """The tables that are known to have no more rows than are held."""

    def without_steps(self) -> "FlowBrowser":
        data = replace(self.data, steps=())
        return FlowBrowser(self._pipeline, data, self._tables, self.masker, self._running)

    def page(self, name: str, request: PageRequest) -> TableData:
        """`data` keeps each table's first rows, for the copy that is saved."""
        if (table := self._tables.get(name)) is None:
            raise BadOption("These rows are of an earlier flow. Run it again to see them.")
        query = request.query
        is_plain = not query.search and not isinstance(query.sorted_by, int)
        is_held = name in self._whole or (table.count or MOST_HELD + 1) <= MOST_HELD
        asked = RowQuery() if is_plain or is_held or not SETTINGS.data else query
        secret_names = self._secret_names(table)
        if self._held is None or self._held[0] != (name, asked, secret_names):
            self._held = (name, asked, secret_names), *self._fetch(table, asked, secret_names)
        _, held, left_out = self._held
        if asked == RowQuery() and not left_out:
            self._whole.add(name)
        if is_plain and query.descending and left_out:
            raise BadOption(f"Sort by a column to reach beyond the first {MOST_HELD:,} rows.")
        page = held.page(request)
        if asked == RowQuery():
            self._keep(name, page)
        return replace(page, total=(page.reachable or 0) + left_out)

    def _secret_names(self, table: Table) -> dict[str, str]:
        """Of all that a column is called, or is computed from, the name that hides the most."""
        fields = () if table.text_column else table.step.fields
        return {
            each.id: max([each.name, *sorted(self._pipeline.names_of(each.id))], key=secrecy_of)
            for each in fields
        }

    def _fetch(
        self, table: Table, query: RowQuery, secret_names: Mapping[str, str]
    ) -> tuple[HeldRows, int]:
        """With how many more there are. An unused column may raise, as Spark never computes it."""
        pipeline, step = self._pipeline, table.step
        choices = [pipeline.readable(step), pipeline.only_used(step)]
        with self._running():
            for ids in [[table.text_column]] if table.text_column else choices:
                found = attempt(partial(self._read, table, ids, query, secret_names))
                if not isinstance(found, Failed):
                    return found
        assert isinstance(found, Failed)
        raise Refused(
            f"To show these rows, Spark must compute them again, and that raised {found.reason}.",
            slug="query-failed",
        )

    def _read(
        self, table: Table, ids: Sequence[str], query: RowQuery, secret_names: Mapping[str, str]
    ) -> tuple[HeldRows, int]:
        # How many rows a search finds would give a secret away.
        public = [id for id in ids if not is_secret_name(secret_names.get(id, ""))]
        rows = searched(table.query(ids), public, query).select(*ids)
        found = rows_of(ordered(rows, ids, query).limit(MOST_HELD))
        total = len(found)
        if total == MOST_HELD:
            total = rows.count() if query.search or table.count is None else table.count
        if table.text_column:
            lines = [HeldRow(row[0], f"{at:,}") for at, row in enumerate(found, 1)]
            return HeldRows(lines, self.masker, total), total - len(found)
        fields = [table.step.ids[id] for id in ids]
        own, names = [each.name for each in fields], [secret_names[id] for id in ids]
        other = tuple(names) if names != own else ()
        held = [
            HeldRow(row_of(own, list(row)), f"{at:,}", names=other)
            for at, row in enumerate(found, 1)
        ]
        types = tuple((each.name, each.type) for each in fields)
        marked = tuple(each.name for each in fields if each.id in table.at_fault)
        return HeldRows(held, self.masker, total, marked, types=types), total - len(found)

    def _keep(self, name: str, page: TableData) -> None:
        def filled(part: _Part) -> _Part:
            is_it = part.table == name
            return replace(part, previews=page.sample, types=page.types) if is_it else part

        steps = [replace(filled(e), inputs=tuple(map(filled, e.inputs))) for e in self.data.steps]
        findings = tuple(map(filled, self.data.findings))
        if (data := replace(self.data, steps=tuple(steps), findings=findings)) != self.data:
            self.data = data
            self._on_change(data)
