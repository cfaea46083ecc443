"""Tells whose code a file holds."""

import os
import sysconfig
from functools import cache
from importlib import import_module

from .internals import SPARK_PACKAGES

_SPARK = tuple(import_module(name).__path__[0] + os.sep for name in SPARK_PACKAGES)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
SHIPPED_PREFIX = "<spa>"
# On the driver this is the installed package; on a worker the modules have no files.
_SPA: tuple[str, ...] = (SHIPPED_PREFIX,)
if "__file__" in globals():
    _ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    _SPA += tuple(os.path.join(_ROOT, package, "") for package in ("spa_jupyter", "kernel_magics"))


@cache
def is_spark(file: str) -> bool:
    # Closures made by the driver's PySpark carry the driver's path, which a worker may not share.
    portable = file.replace("\\", "/")
    in_package = ("-packages/pyspark/", "/python/pyspark/", "/pyspark.zip/")
    return file.startswith(_SPARK) or any(part in portable for part in in_package)


def is_spa(file: str) -> bool:
    return file.startswith(_SPA)


@cache
def is_library(file: str) -> bool:
    """Whether the file is installed code, Spark's included, and so not the user's own."""
    installed = "site-packages" in file or "dist-packages" in file
    # Cython gives the path within the project that was compiled.
    installed = installed or (file.endswith((".pyx", ".pxi")) and not os.path.isabs(file))
    return installed or is_spark(file) or file.startswith((_STANDARD_LIBRARY, "<frozen "))


def is_users_file(file: str) -> bool:
    return not (is_library(file) or is_spa(file))
