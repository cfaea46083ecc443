"""Names the files that Spark cannot read: cut short, damaged, gone, or of another schema."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from spa_jupyter.model.failures import InputRecord
from spa_jupyter.model.quantities import counted
from spa_jupyter.spark.errors import describe, is_cancellation, is_from_jvm, with_causes
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.inputs import SELF_DESCRIBING, Files, FileScan
from spa_jupyter.spark.rows.misfits import Misfit, Misfits, commonest

_NAMED = re.compile(
    r"(?:error while reading (?:parquet )?file|converted in file|footer for file:"
    r"|Failed merging schema of file|Malformed ORC file) (?:\w+\{path=)?(\w+:/.*?)"
    r"(?:\.(?: +(?:[A-Z]|$)|$)|; isDirectory|:$)",
    re.MULTILINE,
)
_UNMERGED = re.compile(r"CANNOT_MERGE_SCHEMAS|Failed merging schema")
_IN_READER = re.compile(
    r"^\tat org\.apache\.(?:hadoop\.(?:io\.compress\.|io\.SequenceFile\$Reader|fs\.FSInputChecker"
    r"|mapred(?:uce)?\.[\w.]*RecordReader)|spark\.input\.WholeTextFileRecordReader"
    r"|orc\.impl\.ReaderImpl|parquet\.hadoop\.ParquetFileReader"
    r"|avro\.file\.DataFile(?:Reader|Stream))",
    re.MULTILINE,
)
_CAUSE = re.compile(r"^Caused by: [\w.$]*?(\w+(?:Exception|Error))(?:: (.*))?$", re.MULTILINE)
_COLUMN = re.compile(r"(?:Parquet column |Column: )\[(.+?)\]")
_OF_SCHEMA = re.compile(
    r"TYPE_MISMATCH|Convert|IllegalEvolution|ClassCast|Incompatible|ParquetDecod"
)
_GONE = re.compile(r"FILE_NOT_EXIST|PATH_NOT_FOUND|FileNotFound")
_TASK = re.compile(r"Task (\d+) in stage")
_MOST_IN_HINT = 5


@dataclass(frozen=True)
class BadFile:
    file: str
    error_type: str
    message: str
    column: str | None = None
    """If it is of another schema, the column at fault."""
    own_type: str | None = None
    wanted_type: str | None = None

    @property
    def record(self) -> InputRecord:
        return InputRecord(None, self.file, 0, self.file)


def is_file_failure(error: BaseException) -> bool:
    """A malformed record is the fault of its line, and not of the file."""
    text = with_causes(error) if is_from_jvm(error) else ""
    is_of_file = any(each.search(text) for each in (_NAMED, _UNMERGED, _IN_READER))
    return is_of_file and "MALFORMED_RECORD" not in text


def bad_file_in(error: BaseException) -> BadFile:
    """What the error itself says. `file` is empty if it names none."""
    text, fault = with_causes(error), describe(error)
    error_type, message = fault.error_class, fault.message
    causes = _CAUSE.findall(text)
    # These classes say only that some reader failed.
    is_vague = error_type.endswith(("NO_HINT", "FOOTER")) or not error_type.isupper()
    if is_vague and causes:
        error_type, message = next((each for each in causes[::-1] if each[1]), causes[-1])
    named, column = _NAMED.search(text), _COLUMN.search(text)
    file = as_typed(named[1]) if named else ""
    file = file if "FOOTER" in fault.error_class else unquote(file)
    return BadFile(file, error_type, message, column[1].split(", ")[0] if column else None)


def bad_files(
    scan: Files, error: BaseException, check_time: Callable[[], None]
) -> Iterator[BadFile]:
    """Reads the files together, and after each failure the rest in two halves.

    Spark names the file that it stops at, so each bad file costs two jobs. An RDD's reader names
    none, and halving finds it.
    """
    text = with_causes(error)
    files, sound = list(scan.files), list(scan.files)
    # The likely one is read alone, so that the others are read only once if they are sound.
    at = files.index(named) if (named := bad_file_in(error).file) in files else len(files)
    if not isinstance(scan, FileScan) and (task := _TASK.search(text)):
        at = int(task[1])  # with small files, a task's number is that of its file
    waiting = [files[:at] + files[at + 1 :], files[at : at + 1]]
    while waiting:
        if not (some := waiting.pop()):
            continue
        check_time()
        if (bad := _attempt(scan.read, some)) is None:
            continue
        bad = replace(bad, file=some[0]) if len(some) == 1 else bad
        if bad.file in some:
            some.remove(bad.file)
            sound.remove(bad.file)
            yield _with_types(scan, bad) if isinstance(scan, FileScan) else bad
        waiting += [some[len(some) // 2 :], some[: len(some) // 2]]
    if isinstance(scan, FileScan) and scan.schema is None and _UNMERGED.search(text):
        yield from _unmergeable(scan, sound, describe(error).error_class, check_time)


def _attempt(read: Callable[[list[str]], object], files: list[str]) -> BadFile | None:
    try:
        read(files)
    except Exception as error:
        is_gone = is_from_jvm(error) and _GONE.search(describe(error).error_class)
        if not (is_gone or is_file_failure(error)) or is_cancellation(error):
            raise
        return bad_file_in(error)
    return None


def _with_types(scan: FileScan, bad: BadFile) -> BadFile:
    may_differ = bad.column or _OF_SCHEMA.search(bad.error_type)
    if not (may_differ and scan.schema and scan.format in SELF_DESCRIBING):
        return bad
    own = {name.lower(): kind for name, kind in _leaves(scan.frame([bad.file], None).schema)}
    used = [each for each in scan.schema if scan.used is None or each.name in scan.used]
    differing = [
        (name, found.simpleString(), kind.simpleString())
        for name, kind in _leaves(StructType(used))
        if (found := own.get(name.lower())) and not _is_alike(found, kind)
    ]
    # Spark can widen some types, so its own word on the column comes first.
    named = [each for each in differing if each[0].lower().startswith((bad.column or "\0").lower())]
    return _drifted(bad, *(named or differing)[0]) if differing else bad


def _leaves(schema: StructType, prefix: str = "") -> Iterator[tuple[str, DataType]]:
    """Each column, and after a struct its fields, by their paths."""
    for field in schema:
        yield prefix + field.name, field.dataType
        if isinstance(field.dataType, StructType):
            yield from _leaves(field.dataType, f"{prefix}{field.name}.")


def _is_alike(one: DataType, other: DataType) -> bool:
    """A struct's fields are compared apart, and may be missing."""
    if isinstance(one, ArrayType) and isinstance(other, ArrayType):
        return _is_alike_inside(one.elementType, other.elementType)
    if isinstance(one, MapType) and isinstance(other, MapType):
        return one.keyType == other.keyType and _is_alike_inside(one.valueType, other.valueType)
    return one == other or (isinstance(one, StructType) and isinstance(other, StructType))


def _is_alike_inside(one: DataType, other: DataType) -> bool:
    if not (isinstance(one, StructType) and isinstance(other, StructType)):
        return _is_alike(one, other)
    own = dict(_leaves(one))
    return all(_is_alike(own.get(name, kind), kind) for name, kind in _leaves(other))


def _drifted(bad: BadFile, column: str, own: str, wanted: str) -> BadFile:
    message = f"{column} is {own} in this file, and not {wanted}."
    return replace(bad, message=message, column=column, own_type=own, wanted_type=wanted)


def _unmergeable(
    scan: FileScan, files: list[str], error_type: str, check_time: Callable[[], None]
) -> Iterator[BadFile]:
    """Those that differ from most files on a column's type."""
    schemas: dict[str, dict[str, DataType]] = {}
    kinds: dict[str, Counter[DataType]] = defaultdict(Counter)
    for file in files:
        check_time()
        schemas[file] = dict(_leaves(scan.frame([file], None).schema))
        for name, kind in schemas[file].items():
            kinds[name][kind] += 1
    for file, columns in schemas.items():
        for name, kind in columns.items():
            [(usual, _)] = kinds[name].most_common(1)
            if not _is_alike(kind, usual):
                bad = BadFile(file, error_type, "")
                yield _drifted(bad, name, kind.simpleString(), usual.simpleString())


def grouped(files: Iterable[BadFile], exact: bool) -> list[Misfits]:
    groups: dict[tuple[str, str | None], list[BadFile]] = defaultdict(list)
    for each in sorted({(bad.file, bad.column): bad for bad in files}.values(), key=_file):
        groups[each.error_type, each.column].append(each)
    return [
        Misfits(
            error_type,
            column,
            hint_for_files(own),
            len(own),
            exact,
            [Misfit(each.record, each.message, each.record) for each in own],
            commonest(each.own_type for each in own if each.own_type),
        )
        for (error_type, column), own in groups.items()
    ]


def _file(bad: BadFile) -> str:
    return bad.file


def hint_for_files(files: Sequence[BadFile]) -> str:
    first, them = files[0], "them" if files[1:] else "it"
    if not first.file:
        return "An input file cannot be read. Find all names each such file."
    if first.own_type:
        by_type: dict[str | None, list[BadFile]] = defaultdict(list)
        for each in files:
            by_type[each.own_type].append(each)
        types = "; ".join(f"{kind} in {_listed(own)}" for kind, own in by_type.items())
        return (
            f"{first.column} is read as {first.wanted_type}, but is {types}. Read {them} apart and "
            f"cast {first.column} before a unionByName, or write {them} again with one type."
        )
    if first.column:
        return f"{first.column} has another type in {_listed(files)}. Find all shows each file's."
    if _GONE.search(first.error_type):
        return f"Gone since Spark listed {them}: {_listed(files)}. Define the DataFrame again."
    if "header" in first.message.lower() and "CSV" in first.message:
        return f"Another header than the schema's: {_listed(files)}. Read {them} apart."
    is_cut = "EOF" in first.error_type or "end of" in first.message.lower()
    state = "Cut short" if is_cut else "Damaged, cut short or in another format"
    return f"{state}: {_listed(files)}. Get {them} again, or move {them} out of the input."


def _listed(files: Sequence[BadFile]) -> str:
    names = ["/".join(each.file.split("/")[-2 if "=" in each.file else -1 :]) for each in files]
    more = names[_MOST_IN_HINT:]
    return ", ".join(names[:_MOST_IN_HINT]) + (
        f" and {counted(len(more), 'other')}" if more else ""
    )
