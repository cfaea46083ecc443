"""The rows behind each difference of an alignment, for a grid to page through."""

from collections.abc import Iterator
from dataclasses import replace

from spa_jupyter.checks.alignment.aligning import Aligned, Stage, shown_column, summary
from spa_jupyter.checks.alignment.secret_keys import secret_name_of
from spa_jupyter.model.alignment import AlignmentData, StageData
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.tables import FIRST_PAGE, PageRequest, TableData
from spa_jupyter.spark.held_rows import HeldRow, HeldRows
from spa_jupyter.spark.row_values import row_of


class AlignmentBrowser:
    def __init__(self, aligned: Aligned, only: str | None = None) -> None:
        """`only` names the one stage to show."""
        self._aligned, self._only, self.masker = aligned, only, Masker()
        self._key = secret_name_of(aligned.spec.key, (stage.sample for stage in aligned.stages))
        self._held: dict[str, HeldRows] = {}

    @property
    def data(self) -> AlignmentData:
        """With each difference's first page."""
        data = summary(self._aligned)
        stages = (self._with_tables(*each) for each in enumerate(data.stages))
        return replace(data, stages=tuple(e for e in stages if self._only in (None, e.name)))

    def page(self, table: str, request: PageRequest) -> TableData:
        """`table` is a stage's number and a kind of difference."""
        if table not in self._held:
            number, kind = table.split()
            rows = list(self._rows(self._aligned.stages[int(number)], kind))
            self._held[table] = HeldRows(rows, self.masker)
        return self._held[table].page(request)

    def _with_tables(self, number: int, stage: StageData) -> StageData:
        differences = []
        for each in stage.differences:
            source = f"{number} {each.kind}"
            table = shareable(replace(self.page(source, FIRST_PAGE), sample=()))
            differences.append(replace(each, source=source, table=table))
        return replace(stage, differences=tuple(differences))

    def _rows(self, stage: Stage, kind: str) -> Iterator[HeldRow]:
        assert stage.reference is not None
        sample = stage.reference if kind == "missing" else stage.sample
        for number, id in enumerate(getattr(stage.comparison, kind), 1):
            label = f"{number:,}"
            if kind != "changed":
                for row in sample.rows.get(id, []):
                    record = row_of(["id", *row], [id, *row.values()])
                    yield HeldRow(record, label, names=(self._key, *row))
                continue
            changes = dict(stage.comparison.changed[id])
            then, now = (len(each.rows.get(id, [])) for each in (stage.reference, sample))
            for name, pair in (changes or {"(rows)": (then, now)}).items():
                record = row_of(
                    ["id", "column", "before", "after"], [id, shown_column(name), *pair]
                )
                yield HeldRow(record, label, names=(self._key, "", name, name))
