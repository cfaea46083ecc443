"""How long a task may run user code again, to find the record at fault in a batch or partition."""

from spa_jupyter.spark.calls import Kind

WHEN_ASKED = 120.0
_BY_ITSELF = 2.0


def isolation_seconds(kind: Kind, ignoring: bool) -> float:
    """To ignore records is to ask for it, but a `foreach` function's effects must not repeat."""
    if kind is Kind.FOREACH:
        return 0.0
    if ignoring:
        return WHEN_ASKED
    return 0.0 if kind is Kind.WRITE else _BY_ITSELF
