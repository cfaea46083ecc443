"""Keeps the queries that Spa makes of a user's dataset apart from the user's own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.classic.bridge import own_jobs_quiet
from spa_jupyter.spark.classic.probing import counting_nothing
from spa_jupyter.spark.datasets import context_of
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.session import require_running


@contextmanager
def unobserved(dataset: Any) -> Iterator[None]:
    """The block's queries may well fail, and no armed run, accumulator or log sees them."""
    context = context_of(dataset)
    with routed(None), unlogged(), ExitStack() as stack:
        if backend_of(dataset).supports_rdds:
            require_running(context)
            stack.enter_context(counting_nothing(context, dataset))
            stack.enter_context(own_jobs_quiet(context))
        yield
