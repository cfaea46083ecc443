"""Files as people save them: the record, file and line are those that an editor shows."""

import pytest
from pyspark.sql.functions import udf

import spa_jupyter as spa

ROWS = "Málaga,12\nOslo,1300\nKöln,n/a\nParis,7\n"
BAD = "Köln,n/a"
WINDOWS = ROWS.replace("\n", "\r\n")
FORMS = {
    # name: content, and the line and text of the bad row
    "crlf.csv": (WINDOWS.encode(), 3, BAD),
    "cr.csv": (ROWS.replace("\n", "\r").encode(), 3, BAD),
    "mixed.csv": (ROWS.replace("\n", "\r\n", 1).encode(), 3, BAD),
    "unended.csv": (ROWS.removesuffix("\nParis,7\n").encode(), 3, BAD),
    "mark.csv": (f"{BAD}\r\nOslo,1\r\n".encode("utf-8-sig"), 1, BAD),
    "latin.csv": (WINDOWS.encode("cp1252"), 3, "K\ufffdln,n/a"),
    "title.csv": (f"Prices,2024\n\n\n{ROWS}\n\n".encode(), 6, BAD),
    "separators.csv": (ROWS.replace("slo", "s\u2028l\x0co\x85").encode(), 3, BAD),
    "Données (copy 2) 价格+5%.CSV": (ROWS.encode(), 3, BAD),
}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "mes fichiers d'été"
    folder.mkdir()
    (folder / "empty.csv").touch()
    for name, (content, _, _) in FORMS.items():
        (folder / name).write_bytes(content)
    return folder


def expected_in(folder):
    return {(str(folder / name), line, text) for name, (_, line, text) in FORMS.items()}


def places(records):
    return {(each.file, each.line, each.value) for each in records}


def price(line):
    return int(line.replace("\0", "").partition(",")[2] or 0)


def test_text_file(sc, failing, folder):
    lines = sc.textFile(str(folder), 12)
    with failing() as run:
        lines.map(price).sum()
    (group,) = run.find_all()
    assert places(each.locate() for each in group.checkpoints) == expected_in(folder)
    assert places(spa.trace(lines, lambda line: "n/a" in line).inputs()) == expected_in(folder)


def test_strict_csv_reader(spark, failing, folder):
    with failing() as run:
        spark.read.csv(str(folder), "city string, price int", mode="FAILFAST").collect()
    (group,) = run.find_all()
    assert places(each.locate() for each in group.checkpoints) == expected_in(folder)


def test_traced_csv_rows(spark, folder):
    rows = spark.read.csv(str(folder), "city string, price string")
    found = {(each.file, each.line) for each in spa.trace(rows, "price = 'n/a'").inputs()}
    assert found == {place[:2] for place in expected_in(folder)}


@pytest.mark.parametrize(
    ("encoding", "options"), [("ISO-8859-1", {}), ("UTF-16", {"multiLine": True})]
)
def test_csv_reader_with_an_encoding(spark, failing, tmp_path, encoding, options):
    (tmp_path / "prices.csv").write_bytes(f"city,price\r\n{WINDOWS}".encode(encoding))
    reader = spark.read.options(header=True, mode="FAILFAST", encoding=encoding, **options)
    with failing() as run:
        reader.csv(str(tmp_path), "city string, price int").collect()
    found = run.find_all()[0].checkpoints[0].locate()
    assert (found.file, found.line, found.value.strip()) == (str(tmp_path / "prices.csv"), 4, BAD)


@pytest.mark.parametrize(
    ("content", "line", "hinted"),
    [
        (WINDOWS.encode("cp1252"), 3, True),
        (WINDOWS.encode("utf-16"), 5, True),  # Spark takes its CRLF for two line ends
        (WINDOWS.replace("Köln", "K\0ö\0l\0n\0").encode(), 3, True),
        (WINDOWS.encode(), 3, False),
    ],
    ids=["latin", "wide", "nuls", "utf8"],
)
def test_text_file_is_read_as_utf8_whatever_it_holds(sc, failing, tmp_path, content, line, hinted):
    (tmp_path / "prices.csv").write_bytes(content)
    lines = sc.textFile(str(tmp_path), 1)
    with failing() as run:
        lines.map(price).sum()
    assert ("not UTF-8" in (run.failures[0].hint or "")) == hinted
    assert run.failures[0].checkpoints[0].locate().line == line
    assert [each.line for each in spa.trace(lines, lambda line: "/" in line).inputs()] == [line]


@pytest.mark.parametrize("session", ["spark", "connect"])
def test_a_header_is_decoded_with_the_readers_encoding(request, failing, tmp_path, session):
    (tmp_path / "users.csv").write_bytes("name,password\r\nann,Tr0ub4dor\r\n".encode("utf-16"))
    reader = request.getfixturevalue(session).read.options(encoding="UTF-16", multiLine=True)
    rows = reader.csv(str(tmp_path / "users.csv"), "_c0 string, _c1 string")
    with failing() as run:
        rows.where("_c0 = 'ann'").select(udf(lambda *row: int(row[1]))("_c0", "_c1")).collect()
    shown = f"{run!r} {run.failures[0].checkpoints[0]!r}"
    assert "ann" in shown and "Tr0ub4dor" not in shown


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_file_read_in_the_wrong_encoding_keeps_its_secrets(sc, failing, tmp_path, encoding):
    (tmp_path / "users.csv").write_bytes("name,password\nann,Tr0ub4dor\n".encode(encoding))
    with failing() as run:
        sc.textFile(str(tmp_path), 1).map(lambda line: 1 / ("4" not in line)).sum()
    shown = repr(run.failures[0].checkpoints[0]).replace("\\x00", "").replace("\0", "")
    assert "ann" in shown and "Tr0ub4dor" not in shown


def test_a_record_with_a_separator_of_its_own_is_given_no_line(spark, tmp_path):
    (tmp_path / "prices.txt").write_text("a;b\nc;d")
    (found,) = spa.trace(spark.read.text(str(tmp_path), lineSep=";"), "value = 'd'").inputs()
    assert (found.position, found.line) == (2, None)
