"""Notes which call of the user's made each DataFrame and Column of a Connect client."""

from functools import partial
from types import ModuleType

from spa_jupyter.spark.call_sites import note_column, note_dataframe, note_view, note_writer
from spa_jupyter.spark.monkeypatches import Monkeypatches, Note, followed_by

_NOTES: dict[str, dict[str, Note]] = {
    "dataframe": {"DataFrame": lambda made, _, frame: note_dataframe(made, made._plan, frame)},
    "column": {"Column": note_column},
    "plan": {"CreateView": lambda _plan, _, frame: note_view(frame)},
    "readwriter": {"DataFrameWriter": note_writer, "DataFrameWriterV2": note_writer},
}


def record_call_sites(patches: Monkeypatches) -> None:
    def hook(notes: dict[str, Note], module: ModuleType) -> None:
        for name, note in notes.items():
            if owner := getattr(module, name, None):
                patches.wrap(owner, "__init__", partial(followed_by, note, f"a {name}"))

    for module, notes in _NOTES.items():
        patches.after_import(f"pyspark.sql.connect.{module}", partial(hook, notes))
