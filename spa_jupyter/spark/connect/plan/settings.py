"""Runs a Connect plan with other settings than its session has, which is left as it is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from pyspark.sql import SparkSession

from spa_jupyter.spark.connect.definitions import registered_by, share_views
from spa_jupyter.spark.connect.plan.nodes import Relation
from spa_jupyter.spark.plan.protocol import SKIPPING_OPTIONS
from spa_jupyter.spark.session_copies import copy_of_session


def settings_of(session: SparkSession) -> Mapping[str, str] | None:
    """Those of SQL. None before PySpark could list them."""
    settings = getattr(session.conf, "getAll", None)
    return settings and {name: settings[name] for name in settings if name.startswith("spark.sql.")}


@contextmanager
def with_settings(root: Relation, settings: Mapping[str, str] | None) -> Iterator[Relation | None]:
    """The plan in a copy of its session, if the settings differ. None if it cannot run there."""
    now = settings and settings_of(root.session)
    if not (settings and now) or now == settings:
        yield root
        return
    changes = {name: settings.get(name) for name in {*now, *settings}}
    changes = {name: value for name, value in changes.items() if value != now.get(name)}
    with copy_of_session(root.session, changes) as other:
        moved = other and replace(root, session=other)
        if other:
            share_views(root.session.client, other.client)
        # A checkpoint stays with its own session.
        yield moved if moved and moved.schema and not _calls_registered(moved, root) else None


def _calls_registered(moved: Relation, root: Relation) -> bool:
    """A function that SQL text names is confined only in the session that registered it."""
    if not (names := [name for _, name in registered_by(root.session.client)]):
        return False
    analyzed = moved.frame._explain_string(extended=True).lower()  # type: ignore[operator]
    return any(f"{name}(" in analyzed for name in names)


def skip_unreadable_files(root: Relation) -> None:
    for read in (each for each in root.walk() if each.kind == "read"):
        if read.paths:
            read.body.data_source.options.update(SKIPPING_OPTIONS)
        elif read.body.HasField("named_table"):
            read.body.named_table.options.update(SKIPPING_OPTIONS)
