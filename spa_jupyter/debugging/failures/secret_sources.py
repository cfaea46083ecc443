"""Finds the secrets that a failure shows without their names: those stand in a file's header, in
a query's plan or in a variable of the driver."""

import linecache
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from spa_jupyter.executor.capture.previews import Sketch, Sketcher
from spa_jupyter.model.failures import Place
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.masking.columns import DELIMITERS, Header, header_in, headers_in_code
from spa_jupyter.model.masking.names import is_secret_name, secrecy_of
from spa_jupyter.spark import errors
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.errors import MALFORMED, SPARK_ERRORS, JvmFault, describe
from spa_jupyter.spark.rows.search import Offenders
from spa_jupyter.spark.secret_inputs import InputFiles, SecretInputs, first_of_collections, query_of

_RECORDS = re.compile(
    r"(?:record parsing: |Malformed CSV record: |For input string: |Unrecognized token |Text "
    r"|[Ff]ield value:? |Parsed content: ?|Source: )(.+?)(?:\. ?$|\. Parse Mode| SQLSTATE|$)",
    re.MULTILINE,
)
_VALUES = re.compile(
    r"[Tt]he value '?(.+?)'? (?:of the type|cannot be)|Text '(.+?)' could"
    r"|input string: \"(.+)\"|[Mm]ap key '?(.+?)'? was found|^(\S+) cannot be represented"
    r"|(?:input|string|value|parse|got|found|invalid):? (?:\w+ )?['\"](.+?)['\"](?!\w)",
    re.DOTALL,
)


class Headers:
    """What the input files of a run's jobs call their columns. Each file is read once."""

    def __init__(self) -> None:
        self._files = InputFiles()
        self._found: WeakKeyDictionary[Job, dict[object, list[Header]]] = WeakKeyDictionary()

    def of(self, job: Job, receiver: Any, task: tuple[str, int] | None = None) -> list[Header]:
        """`task` is a function and a partition, whose own file is then among them."""
        # A file may be gone, or be no text, and Spark may have stopped.
        found = self._found.setdefault(job, {})
        for key in dict.fromkeys((None, task)):
            if key not in found:
                found[key], files = [], []
                with suppress(*SPARK_ERRORS):
                    if job.is_live and key:
                        files = self._files.of_partition(job, *key)
                    elif job.is_live:
                        files = self._files.of_job(job, receiver)
                with suppress(*SPARK_ERRORS):
                    lines = first_of_collections(job) if job.is_live and not key else ()
                    found[key] += filter(None, map(header_in, lines))
                for file in files:
                    with suppress(*SPARK_ERRORS):
                        found[key] += filter(None, [header_in(self._files.first_line(job, file))])
        return [*found[None], *found[task]]


def may_hold_lines(sketch: Sketch) -> bool:
    _, type_name, text, children, _ = sketch
    if type_name in ("str", "bytes"):
        return any(each in text for each in DELIMITERS)
    is_split = type_name == "list" and len(children) > 2 and children[0][1][0] == "str"
    return is_split or any(label[:2] == "_c" or may_hold_lines(each) for label, each in children)


def learn_from_code(masker: Masker, place: Place) -> None:
    """A frame has only its locals, and its message may quote a global or the environment too."""
    first = place.source_line - 1
    code = "".join(linecache.getlines(place.file)[first : first + place.source.count("\n") + 1])
    for header in headers_in_code(code):
        masker.learn_header(header)
    words = set(re.findall(r"\w+", code))
    for space in (os.environ, *_namespaces(place.file)):
        for name in words:
            value = space.get(name)
            # Only built-in data, whose sketch runs no code of the user's.
            if type(value) is dict:
                for key in filter(secrecy_of, words):
                    _learn(masker, key, value.get(key))
            elif secrecy_of(name):
                _learn(masker, name, value)


def _learn(masker: Masker, name: str, value: object) -> None:
    if type(value) in (str, bytes, int):
        masker.learn(Sketcher().sketch(value), name)


def _namespaces(file: str) -> Iterator[dict[str, Any]]:
    yield vars(sys.modules["__main__"])
    for module in list(sys.modules.values()):
        if type(module) is type(sys) and vars(module).get("__file__") == file:
            yield vars(module)


def learn_from_error(
    masker: Masker, headers: Headers, error: BaseException, job: Job, receiver: Any
) -> None:
    """Of an error inside the JVM, whose message has a row's values and none of their names."""
    fault = describe(error)
    if fault.error_class == MALFORMED:
        found = headers.of(job, receiver)
        has_secrets = any(header.has_secrets for header in found)
        with suppress(*SPARK_ERRORS):
            if (plan := _plan_of(job, receiver)) and plan.has_secrets:
                has_secrets = True
                found += plan.strict_headers()
        for header in found:
            masker.learn_header(header)
        # These hold only the columns that were parsed, so a value's place in them says nothing.
        for record in _RECORDS.findall(f"{error}\n{errors.full_text(error)}") * has_secrets:
            masker.learn_phrase(record)
    elif (values := _values_in(fault)) and _may_quote_secret(fault, job, receiver):
        for value in values:
            masker.learn_secret(value)


def learn_from_values(masker: Masker, found: Offenders) -> None:
    """Bad values that come of a secret column are secret, whatever their own column is called."""
    if name := next(filter(is_secret_name, sorted(found.origins)), None):
        for value, _ in found.values:
            for field in [value] if found.column or not isinstance(value, tuple) else value:
                masker.learn(Sketcher().sketch(field), name)


def _values_in(fault: JvmFault) -> list[str]:
    if fault.error_class == "USER_RAISED_EXCEPTION":
        return [fault.message]
    return [match[match.lastindex or 0] for match in _VALUES.finditer(fault.message)]


def _may_quote_secret(fault: JvmFault, job: Job, receiver: Any) -> bool:
    if any(map(is_secret_name, re.findall(r"\w++(?!\()", fault.expression or ""))):
        return True
    is_cast = fault.error_class.startswith("CAST_")
    with suppress(*SPARK_ERRORS):
        if plan := _plan_of(job, receiver):
            # With no expression to name, it may be the cast to a table's column, in no query.
            is_implied = is_cast and not fault.expression
            return plan.computes_on_secrets() or (is_implied and plan.has_secrets)
    return False


def _plan_of(job: Job, receiver: Any) -> SecretInputs | None:
    dataframe = query_of(job, receiver)
    return None if dataframe is None else SecretInputs(dataframe)
