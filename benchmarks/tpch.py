"""TPC-H's tables and its 22 queries, as DuckDB makes them. The tests use it too."""

from functools import cache
from pathlib import Path
from typing import Any

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")


def _database() -> Any:
    import duckdb  # it starts threads, which most tests can do without

    # DuckDB 1.1 has the generator built in. Later ones would download it.
    return duckdb.connect(config={"autoinstall_known_extensions": False})


@cache
def queries() -> dict[int, str]:
    """By number, from 1."""
    with _database() as database:
        found = database.sql("FROM tpch_queries()").fetchall()
    return {number: text.strip().rstrip(";") for number, text in found}


def write_tables(folder: Path, scale: float) -> Path:
    """At scale 1, `lineitem` has six million rows."""
    folder.mkdir(parents=True, exist_ok=True)
    with _database() as database:
        database.execute(f"CALL dbgen(sf = {scale})")
        for table in TABLES:
            database.table(table).write_parquet(str(folder / f"{table}.parquet"))
    return folder


def create_views(spark: Any, folder: Path) -> None:
    for table in TABLES:
        spark.read.parquet(str(folder / f"{table}.parquet")).createOrReplaceTempView(table)
