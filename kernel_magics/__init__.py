"""The %%spadebug and %spa magics."""

from typing import Any

from kernel_magics.magics import SpaMagics
from spa_jupyter.model.privacy import SETTINGS


def load_ipython_extension(shell: Any) -> None:
    SETTINGS.require_policy()
    # The extension has two names, and may be loaded under both.
    if SpaMagics.__name__ not in shell.magics_manager.registry:
        SpaMagics(shell).install()


def unload_ipython_extension(shell: Any) -> None:
    if magics := shell.magics_manager.registry.get(SpaMagics.__name__):
        magics.uninstall()
