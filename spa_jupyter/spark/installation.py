"""Puts Spa into classic PySpark and Connect, and takes it out again."""

import sys

from spa_jupyter.model.errors import contained
from spa_jupyter.spark.call_sites import forget_views
from spa_jupyter.spark.classic import hooks as classic
from spa_jupyter.spark.classic.bridge import remove_listeners
from spa_jupyter.spark.classic.dataset_history import record_uses
from spa_jupyter.spark.classic.rdds.definitions import record_definitions
from spa_jupyter.spark.classic_names import HAS_CLASSIC
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import works
from spa_jupyter.spark.connect import hooks as connect
from spa_jupyter.spark.connect.call_sites import record_call_sites
from spa_jupyter.spark.connect.definitions import record_connect_definitions
from spa_jupyter.spark.hooks import Hooks, Interceptor
from spa_jupyter.spark.monkeypatches import Monkeypatches, undo_all


class Installation:
    def __init__(self, interceptor: Interceptor) -> None:
        self._recorders = Monkeypatches()
        self._classic, self._connect = Hooks(interceptor), Hooks(interceptor)

    def start_recording(self) -> None:
        """Note from now on how datasets are defined and used, whether or not anything is armed."""
        if not self._recorders:
            if HAS_CLASSIC and works(features.DATASET_NOTES):
                record_definitions(self._recorders)
                record_uses(self._recorders)
            record_connect_definitions(self._recorders)
            record_call_sites(self._recorders)
            self._recorders.on_undo(forget_views)

    def hook_actions(self) -> None:
        if not self._classic.patches:
            classic.hook_actions(self._classic)
        if not self._connect.patches and "pyspark.sql.connect.session" in sys.modules:
            connect.hook_actions(self._connect)

    def unhook_actions(self) -> None:
        self._connect.patches.undo()
        self._classic.patches.undo()

    def remove(self) -> None:
        """Undo every change that Spa has made to this process and its JVM."""
        undo_all()
        with contained("remove its listeners from the JVM"):
            remove_listeners()
