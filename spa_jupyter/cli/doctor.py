"""`spa doctor`, which starts Spark only with `--spark`."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from enum import Enum
from importlib import metadata
from importlib.machinery import PathFinder
from itertools import chain
from pathlib import Path
from typing import Any

import pyspark
from pyspark.sql import SparkSession
from rich.text import Text

from spa_jupyter.model.errors import NoSpark, SpaWarning
from spa_jupyter.model.installing import INSTALL, INSTALL_BESIDE_PYSPARK
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.spa_file import THIS_PYTHON
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.classic_names import HAS_CLASSIC
from spa_jupyter.spark.compat.features import FEATURES, Feature
from spa_jupyter.spark.compat.probes import lack_of
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.session import OLDEST_JAVA, is_connect, require_java, running_spark
from spa_jupyter.views.phrases import capitalised, printable
from spa_jupyter.views.terminal import print_text

_EXTENSION = "spa-jupyter"
# Each of these installs its own files under the name pyspark.
_PROVIDERS = ("pyspark", "pyspark-client", "databricks-connect")
_SECONDS = 20
_TROUBLE = ("Spa could not", "Spa has switched off")


class _Verdict(Enum):
    ok = "green"
    skipped = "dim"
    warning = "yellow"
    problem = "bold red"


_Check = tuple[_Verdict, str]
_ON_THE_SERVER = _Verdict.skipped, "this is a Spark Connect client, so that is up to its server"
_BESIDE = f"To install Spa with no second PySpark, run in its checkout: {INSTALL_BESIDE_PYSPARK}"


def add_to(commands: Any) -> None:
    doctor = commands.add_parser("doctor", help="check Java, PySpark and the JupyterLab extension")
    doctor.add_argument("--spark", action="store_true", help="start Spark, and try each feature")
    doctor.set_defaults(run=_doctor)


def _doctor(options: argparse.Namespace) -> int:
    checks = {
        "Java": _java() if HAS_CLASSIC else _ON_THE_SERVER,
        "PySpark": _pyspark(),
        "Spark's jars": _jars() if HAS_CLASSIC else _ON_THE_SERVER,
        "Workers' Python": _workers_python() if HAS_CLASSIC else _ON_THE_SERVER,
        "JupyterLab extension": _extension(),
    }
    has_problem = False
    for subject, (verdict, text) in chain(checks.items(), _features() if options.spark else ()):
        label = f"{verdict.name:8}", verdict.value
        print_text(Text.assemble(label, (subject, "bold"), f": {printable(text)}"), sys.stdout)
        has_problem |= verdict is _Verdict.problem
    return int(has_problem)


def _features() -> Iterator[tuple[str, _Check]]:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        spark = SparkSession.builder.getOrCreate()
        if is_connect(spark) and hasattr(spark.client, "set_retry_policies"):
            spark.client.set_retry_policies([])  # or it would wait ten minutes for a server
        yield "Spark", (_Verdict.ok, spark.version)
    except Exception as error:
        yield "Spark", (_Verdict.problem, f"No session starts: {_brief(error)}")
        return
    with tempfile.TemporaryDirectory() as folder, unlogged():
        os.environ["SPA_HOME"] = folder  # the timed run stays out of the user's history
        copy = Path(shutil.copy(Path(__file__).with_name("feature_trials.py"), folder))
        script: dict[str, Any] = {"__name__": "__main__"}
        exec(compile(copy.read_bytes(), copy, "exec"), script)
        for feature in FEATURES:
            subject = capitalised(feature.name)
            if feature in script["NEED_RDDS"] and not backend_of(spark).supports_rdds:
                yield subject, (_Verdict.skipped, "Spark Connect does not offer it")
            else:
                yield subject, _tried(feature, script["TRIALS"][feature], spark)


def _tried(feature: Feature, trial: Callable[[Any], Any], spark: Any) -> _Check:
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            if lack := lack_of(feature, running_spark(spark)):
                return _Verdict.problem, str(lack)
            with redirect_stdout(None):  # a resume says what it did
                found, right = trial(spark)
            trouble = "" if found == right else f"It gave {found!r}, and not {right!r}."
        except Exception as error:
            trouble = _brief(error)
    said = (str(each.message) for each in warned if issubclass(each.category, SpaWarning))
    trouble = next((each for each in said if each.startswith(_TROUBLE)), trouble)
    return (_Verdict.problem, trouble) if trouble else (_Verdict.ok, "works")


def _brief(error: Exception) -> str:
    return Masker().text(" ".join(f"{type(error).__name__}: {error}".split()))[:300]


def _java() -> _Check:
    try:
        require_java()
    except NoSpark as error:
        return _Verdict.problem, str(error)
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None) or "java"
    found = re.search(r'version "((?:1\.)?(\d+)[^"]*)"', _output(java, "-version"))
    if not found:
        return _Verdict.problem, f"{java} does not run. Install Java 17 or 21."
    if int(found[2]) < OLDEST_JAVA:
        return _Verdict.problem, (
            f"{java} is Java {found[2]}, and PySpark {pyspark.__version__} needs {OLDEST_JAVA} "
            "or later. Point JAVA_HOME at a newer one."
        )
    return _Verdict.ok, f"{found[1]}, {java}"


def _pyspark() -> _Check:
    used = Path(pyspark.__file__).parent.resolve()
    described = f"{pyspark.__version__} in {used}"
    here = metadata.distributions(path=[str(used.parent)])
    named = ((re.sub(r"[_.]", "-", str(each.name).lower()), each.version) for each in here)
    providers = sorted(each for each in named if each[0] in _PROVIDERS)
    if len(providers) > 1:
        return _Verdict.problem, (
            f"Two installs clash: {' and '.join(map(' '.join, providers))} write over each "
            f"other's files in {used}. Uninstall them all, then install one. {_BESIDE}"
        )
    for folder, version in _copies_on_the_path():
        if folder != used:
            verdict = _Verdict.warning if version == pyspark.__version__ else _Verdict.problem
            return verdict, (
                f"Two installs clash: {described} is imported, and hides {version} in {folder}. "
                f"Uninstall one, or take it off PYTHONPATH. {_BESIDE}"
            )
    is_platforms = not HAS_CLASSIC or any(name != "pyspark" for name, _ in providers)
    return _Verdict.ok, f"{described}. {_BESIDE}" if is_platforms else described


def _copies_on_the_path() -> Iterator[tuple[Path, str]]:
    """With their versions, read without importing them."""
    for entry in sys.path:
        spec = PathFinder.find_spec("pyspark", [entry])
        if spec and spec.origin and spec.loader:
            folder = Path(spec.origin).parent
            try:
                source = spec.loader.get_data(str(folder / "version.py"))  # type: ignore[attr-defined]
            except OSError:
                source = b""
            found = re.search(rb"__version__\b[^=\n]*=\s*['\"]([\w.+-]+)", source)
            yield folder.resolve(), found[1].decode() if found else "another"


def _jars() -> _Check:
    home = os.environ.get("SPARK_HOME")
    folder = Path(home or Path(pyspark.__file__).parent)
    if not home and not (folder / "jars").is_dir():
        # A Spark distribution keeps PySpark in python/, or in python/lib/pyspark.zip.
        folder = next((each for each in folder.parents[:4] if (each / "jars").is_dir()), folder)
    jars = (jar.stem.partition("core_")[2] for jar in folder.glob("jars/spark-core_*.jar"))
    versions = sorted({jar.partition("-")[2] for jar in jars})
    where = f"SPARK_HOME ({folder})" if home else str(folder)
    way_out = "Unset SPARK_HOME, or point it at a Spark" if home else "Reinstall PySpark"
    if not versions:
        verdict = _Verdict.problem if home else _Verdict.warning
        return verdict, f"{where} holds none, so only Spark Connect can work. {way_out}."
    if [_release(each) for each in versions] != [_release(pyspark.__version__)]:
        return _Verdict.problem, (
            f"Two installs clash: {where} holds Spark {' and '.join(versions)}, and PySpark is "
            f"{pyspark.__version__}. {way_out} of that version."
        )
    return _Verdict.ok, f"{versions[0]} in {where}"


def _release(version: str) -> list[str]:
    return re.findall(r"\d+", version)[:2]


def _workers_python() -> _Check:
    chosen = os.environ.get("PYSPARK_PYTHON")
    python = shutil.which(chosen or "python3")
    found = python and re.search(r"Python (\d+\.\d+)", _output(python, "--version"))
    if found and found[1] == THIS_PYTHON:
        return _Verdict.ok, f"{THIS_PYTHON}, {python}"
    state = f"is Python {found[1]}" if found else "does not run here"
    # With none chosen, a kernel or an active environment may yet find the right one.
    verdict = _Verdict.problem if chosen else _Verdict.warning
    return verdict, (
        f"{chosen or python or 'python3'} {state}, and the driver is Python {THIS_PYTHON}. "
        f"Set PYSPARK_PYTHON={sys.executable}"
    )


def _extension() -> _Check:
    try:
        from jupyter_core.paths import jupyter_path
    except ImportError:
        return _Verdict.skipped, "Jupyter is not installed here"
    for folder in map(Path, jupyter_path("labextensions", _EXTENSION)):
        try:
            version = json.loads((folder / "package.json").read_bytes())["version"]
        except (OSError, ValueError, KeyError):
            continue
        return _Verdict.ok, f"{_EXTENSION} {version} in {folder}"
    return _Verdict.warning, (
        f"{_EXTENSION} is not installed here. The panel works without it, but saved runs cannot "
        f"be stepped through. With JupyterLab's Python, run in Spa's checkout: {INSTALL}"
    )


def _output(*command: str) -> str:
    try:
        ran = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return ran.stdout + ran.stderr
