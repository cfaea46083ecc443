"""A replacement for a failing expression. Each back end has it in its own `plan/edits.py`."""

from collections.abc import Sequence
from typing import Protocol

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructType

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.call_sites import CallSite


def type_refused(types: tuple[str, str], why: str) -> Refused:
    given, wanted = types
    return Refused(
        f"The new expression gives {given}, and {why} was planned for {wanted}. Cast it to "
        f"{wanted}, or change the query and run its cell again.",
        slug="result-type-changed",
    )


class ExpressionEdit(Protocol):
    """At one `Site`. Making it raises if the replacement cannot stand there."""

    @property
    def old(self) -> object:
        """The expression that it replaces, in the back end's own form."""

    @property
    def types(self) -> tuple[str, str] | None:
        """The new type and the old, if they differ and the query was planned for the old."""

    @property
    def inherited_name(self) -> str | None:
        """That of its column, if Spark names that after the column that the old one reads."""

    def moves_alike(self) -> bool:
        """Whether no stage that comes before the old expression's can evaluate the new one."""

    def follow_code(self) -> None:
        """From now on it also holds wherever the same code builds the old expression again."""

    def check(self, dataframe: DataFrame) -> bool:
        """Whether this DataFrame has the expression. Raises if the edit makes it invalid."""

    def input(self) -> DataFrame:
        """The rows that reach the expression's step."""

    def over(
        self, rows: Sequence[tuple[object, ...]], schema: StructType
    ) -> tuple[DataFrame, Column, Column] | None:
        """Such rows as local data, and the old and the new expression. None if they lack a part."""

    def is_old(self, column: Column) -> bool:
        """Whether this column, written in its place, would be the old expression."""

    def call_site(self, written: DataFrame) -> CallSite | None:
        """Its likely place in the code that made the user's own DataFrame."""
