"""Each condition in Spark's `error-conditions.json` that a row's values can cause names that row.

One query holds them all, each with a column and a bad row of its own, so one scan must find all.
"""

from typing import NamedTuple

import pyspark
import pytest
from pyspark.errors import AnalysisException, PySparkException

import spa_jupyter as spa
from spa_jupyter.spark.classic_names import Py4JJavaError
from spa_jupyter.spark.errors import describe
from spa_jupyter.spark.rows.search import offending_rows


class Case(NamedTuple):
    condition: str
    expression: str
    good: str
    bad: str


TABLE = r"""
ARITHMETIC_OVERFLOW                    | $ + 1                         | 1 | 2147483647
BINARY_ARITHMETIC_OVERFLOW             | $ + 1Y                        | 1Y | 127Y
CANNOT_DECODE_URL                      | url_decode($)                 | 'a%20b' | '100%'
CANNOT_PARSE_TIME                      | string(to_time($, 'HH:mm'))   | '10:30' | 'noon'
CANNOT_PARSE_TIMESTAMP                 | to_date($, 'yyyy-MM-dd')      | '2024-01-02' | 'May'
CAST_INVALID_INPUT                     | cast($ AS INT)                | '1' | 'x'
CAST_OVERFLOW                          | cast($ AS TINYINT)            | 1 | 300
COLLECTION_SIZE_LIMIT_EXCEEDED         | sequence(1L, $)               | 2L | 9999999999L
CONVERSION_INVALID_INPUT               | to_binary($, 'hex')           | 'ab' | 'zz'
DATETIME_FIELD_OUT_OF_BOUNDS           | make_date(2024, $, 1)         | 1 | 13
DATETIME_OVERFLOW                      | timestampadd(YEAR, $, DATE'2024-01-01') | 1 | 999999
DIVIDE_BY_ZERO                         | 1 / $                         | 1 | 0
DUPLICATED_MAP_KEY                     | str_to_map($)                 | 'a:1,b:2' | 'a:1,a:2'
DUPLICATED_MAP_KEY                     | map('a', 1, $, 2)             | 'b' | 'a'
DUPLICATED_MAP_KEY                     | map_concat(map(1, 1), map($, 2)) | 2 | 1
HLL_INVALID_INPUT_SKETCH_BUFFER        | hll_sketch_estimate($)        | NULL | X'00'
HLL_UNION_DIFFERENT_LG_K               | hll_union($, SKETCH_12)       | SKETCH_12 | SKETCH_11
ILLEGAL_DAY_OF_WEEK                    | next_day(DATE'2024-01-01', $) | 'Mon' | 'Someday'
INTERVAL_ARITHMETIC_OVERFLOW           | make_ym_interval($, 1)        | 1 | 2147483647
INTERVAL_DIVIDED_BY_ZERO               | INTERVAL 1 DAY / $            | 1 | 0
INVALID_ARRAY_INDEX                    | array(1, 2)[$]                | 1 | 5
INVALID_ARRAY_INDEX_IN_ELEMENT_AT      | element_at(array(1), $)       | 1 | 5
INVALID_DATETIME_PATTERN               | date_format(DATE'2024-01-01', $) | 'yyyy' | 'qqqqq'
INVALID_FORMAT.ESC_AT_THE_END          | 'a' LIKE $                    | 'a' | 'a\\'
INVALID_FORMAT.MISMATCH_INPUT          | to_number($, '999')           | '12' | '1,2'
INVALID_FRACTION_OF_SECOND             | make_timestamp(2024, 1, 1, 0, 0, $) | 1.0 | 60.5
INVALID_INDEX_OF_ZERO                  | element_at(array(1, 2), $)    | 1 | 0
INVALID_INTERVAL_FORMAT                | cast($ AS INTERVAL DAY)       | '1' | 'soon'
INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION | current_date() + make_interval(0, 0, 0, 0, $) | 0 | 1
INVALID_PARAMETER_VALUE.AES_CRYPTO_ERROR | aes_decrypt($, '0123456789abcdef', 'ECB') | NULL | X'00'
INVALID_PARAMETER_VALUE.AES_IV_LENGTH | aes_encrypt('a',space(16),'GCM','DEFAULT',$) | X'' | X'00'
INVALID_PARAMETER_VALUE.AES_KEY_LENGTH | aes_encrypt('a', $, 'ECB')    | repeat('k', 16) | 'k'
INVALID_PARAMETER_VALUE.BIT_POSITION_RANGE | getbit(1, $)              | 1 | 99
INVALID_PARAMETER_VALUE.CHARSET        | encode('a', $)                | 'UTF-8' | 'Klingon'
INVALID_PARAMETER_VALUE.HMAC_ALGORITHM | hmac('k', 'm', $)             | 'SHA-256' | 'none'
INVALID_PARAMETER_VALUE.LENGTH         | slice(array(1), 1, $)         | 1 | -1
INVALID_PARAMETER_VALUE.OCCURRENCE     | instr('a', 'a', 1, $)         | 1 | 0
INVALID_PARAMETER_VALUE.PATTERN        | regexp_replace('a', $, 'b')   | 'a+' | '('
INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX | regexp_extract('a', '(a)', $) | 1 | 2
INVALID_PARAMETER_VALUE.START          | slice(array(1), $, 1)         | 1 | 0
INVALID_PARAMETER_VALUE.TIME_UNIT | string(time_trunc($, to_time('10:30:00'))) | 'HOUR' | 'ages'
INVALID_REGEXP_REPLACE                 | regexp_replace('a', 'a', $)   | 'b' | '$9'
INVALID_TIMEZONE                       | from_utc_timestamp('2024-01-01', $) | 'UTC' | 'Mars/Base'
INVALID_URL                            | parse_url($, 'HOST')          | 'http://a.b' | 'ht tp://'
INVALID_UTF8_STRING                    | validate_utf8(string($))      | X'61' | X'80'
INVALID_VARIANT_CAST                   | variant_get(parse_json($), '$', 'int') | '1' | '"x"'
INVALID_VARIANT_GET_PATH               | variant_get(parse_json('1'), $, 'int') | '$' | 'x'
INVALID_VARIANT_PATH                   | variant_delete(parse_json('{}'), $) | '$.a' | 'a'
INVALID_VECTOR_NORM_DEGREE             | vector_norm(array(1F), $)     | 2F | 7F
KLL_INVALID_INPUT_SKETCH_BUFFER        | kll_sketch_get_n_bigint($)    | NULL | X'00'
MALFORMED_CHARACTER_CODING             | decode($, 'US-ASCII')         | X'61' | X'FF'
MALFORMED_RECORD_IN_PARSING            | from_json($, 'a INT', map('mode', 'FAILFAST')) | '{}' | '{'
MALFORMED_RECORD_IN_PARSING            | from_csv($, 'a INT', map('mode', 'FAILFAST')) | '1' | 'x'
MALFORMED_RECORD_IN_PARSING            | parse_json($)                 | '1' | '{"a":1,"a":2}'
NULL_MAP_KEY                           | map($, 1)                     | 'a' | NULL
NUMERIC_OUT_OF_SUPPORTED_RANGE         | cast($ AS DECIMAL(38, 0))     | '1' | '1e50'
NUMERIC_VALUE_OUT_OF_RANGE             | cast($ AS DECIMAL(3, 0))      | 1 | 1000
REMAINDER_BY_ZERO                      | 5 % $                         | 2 | 0
ST_INVALID_ENDIANNESS_VALUE            | st_asbinary(st_geomfromwkb(POINT), $) | 'NDR' | 'up'
ST_INVALID_SRID_VALUE                  | st_srid(st_setsrid(st_geomfromwkb(POINT), $)) | 4326 | -7
THETA_INVALID_INPUT_SKETCH_BUFFER      | theta_sketch_estimate($)      | NULL | X'00'
THETA_INVALID_INPUT_SKETCH_BUFFER_FAMILY | theta_sketch_estimate($)    | NULL | X'0201070C030C0008'
TUPLE_INVALID_INPUT_SKETCH_BUFFER      | tuple_sketch_estimate_double($) | NULL | X'00'
TUPLE_INVALID_INPUT_SKETCH_BUFFER_FAMILY | tuple_sketch_estimate_double($)|NULL|X'0201070C030C0008'
USER_RAISED_EXCEPTION                  | assert_true($ > 0)            | 1 | -1
USER_RAISED_EXCEPTION                  | if($ > 0, 1, raise_error('no')) | 1 | -1
VARIANT_DUPLICATE_KEY      | variant_insert(parse_json($), concat('$', '.a'), 1) | '{}' | '{"a":1}'
VARIANT_PATH_TYPE_MISMATCH | variant_insert(parse_json($), concat('$', '.a'), 1) | '{}' | '[]'
VECTOR_DIMENSION_MISMATCH              | vector_inner_product(array(1F), $) | array(1F) | array()
WKB_PARSE_ERROR                        | st_srid(st_geomfromwkb($))    | POINT | X'00'
                                       | 'a' RLIKE $                   | 'a' | '['
                                       | format_string($, 'a')         | '%s' | '%d'
                                       | xpath_string($, 'a')          | '<a/>' | '<a'
                                       | map_from_arrays(array(1), $)  | array(1) | array(1, 2)
                                       | array_sort(array(1, $), (a, b) -> a - b) | 2 | NULL
                                       | unbase64($)                   | 'YQ==' | 'Y'
""".replace("POINT", "X'0101000000000000000000F03F0000000000000040'")
for bits in (11, 12):  # as hll_sketch_agg(1, bits) gives it
    TABLE = TABLE.replace(f"SKETCH_{bits}", f"X'020107{bits:02X}030001082BF2FB06{'0' * 56}'")
CASES = [Case(*map(str.strip, line.split("|"))) for line in TABLE.strip("\n").splitlines()]
OF_AGGREGATES = [
    Case("NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION", "percentile(1, 0.5, $)", "1", "-1"),
    Case("INVALID_BITMAP_POSITION", "bitmap_construct_agg($)", "1L", "-1L"),
    Case("HLL_INVALID_INPUT_SKETCH_BUFFER", "hll_union_agg($)", "NULL", "X'00'"),
    Case("COUNTER_DIFF_NEGATIVE_COUNTER_VALUE", "counter_diff($) OVER (ORDER BY id)", "1", "-1"),
    Case(
        "COUNTER_DIFF_START_TIME_DECREASED",
        "counter_diff(1, $) OVER (ORDER BY id)",
        "TIMESTAMP'2024-01-02'",
        "TIMESTAMP'2024-01-01'",
    ),
]
IS_NEWEST = pyspark.__version__ >= "4.3"
ERRORS = (PySparkException, Py4JJavaError)


def applied(case, value):
    return case.expression.replace("'$'", "'\0'").replace("$", value).replace("\0", "$")


def query_of(session, cases):
    """`cases` are by the id of their bad row."""
    values = [f"if(id = {n}, {case.bad}, {case.good}) AS v{n}" for n, case in cases.items()]
    rows = session.range(0, len(CASES) + 5, 1, 2).selectExpr("id", *values)
    return rows.selectExpr(*(f"{applied(case, f'v{n}')} AS r{n}" for n, case in cases.items()))


def plain_error(session, case):
    """None if this version of Spark lacks the function, or lets the value pass."""
    values = f"VALUES (1, {case.good}), (2, {case.bad}) t(id, v)"
    try:
        query = session.sql(f"SELECT {applied(case, 'v')} FROM {values}")
        assert query.schema
    except AnalysisException:
        return None
    try:
        query.collect()
    except ERRORS as error:
        return error
    return None


def condition(error_class):
    """An error that has none goes by its Java class, or by PySpark's for that.

    The optimizer, which evaluates the rows of `plain_error`, calls a null pointer INTERNAL_ERROR.
    """
    return error_class if error_class.isupper() and error_class != "INTERNAL_ERROR" else ""


@pytest.fixture
def with_times(session):
    session.conf.set("spark.sql.timeType.enabled", "true")
    yield
    session.conf.unset("spark.sql.timeType.enabled")


@pytest.mark.smoke
def test_every_condition_of_an_expression_names_its_row(session, with_times):
    errors = {n: error for n, case in enumerate(CASES) if (error := plain_error(session, case))}
    classes = {n: describe(error).error_class for n, error in errors.items()}
    if IS_NEWEST:
        told = [(case, classes.get(n)) for n, case in enumerate(CASES)]
        assert [(c, name) for c, name in told if not (name and name.startswith(c.condition))] == []
    query = query_of(session, {n: CASES[n] for n in errors})
    groups = offending_rows(query, next(iter(errors.values())))
    found = [
        (each.row.id, condition(group.error_class), group.column, group.count, group.exact)
        for group in groups
        for each in group.rows
    ]
    assert sorted(found) == [(n, condition(name), f"v{n}", 1, True) for n, name in classes.items()]


@pytest.mark.parametrize("case", OF_AGGREGATES, ids=lambda case: case.condition)
def test_a_value_that_an_aggregate_function_refuses_names_its_row(spark, case):
    if (error := plain_error(spark, case)) is None and not IS_NEWEST:
        pytest.skip("this Spark lacks the function")
    (group,) = offending_rows(query_of(spark, {3: case}), error)
    assert [(each.row.id, group.column) for each in group.rows] == [(3, "v3")]
    assert group.error_class.startswith(case.condition)


@pytest.mark.skipif(not IS_NEWEST, reason="no BIN BY")
def test_a_range_that_bin_by_refuses_names_its_row(spark, failing):
    rows = "SELECT id, timestamp(60 * id) a, timestamp(if(id = 3, 0, 600)) b, 1D v FROM range(6)"
    bins = "BIN BY (RANGE a TO b BIN WIDTH INTERVAL 5 MINUTES DISTRIBUTE UNIFORM (v))"
    spark.conf.set(setting := "spark.sql.binByRelationOperator.enabled", "true")
    try:
        with failing() as run:
            spark.sql(f"SELECT * FROM ({rows}) {bins}").collect()
        (group,) = run.find_all()
    finally:
        spark.conf.unset(setting)
    assert group.error_type == "BIN_BY_INVALID_RANGE"
    assert [each.row.id for each in group.checkpoints] == [3]


@pytest.mark.smoke
@pytest.mark.parametrize(
    "expression",
    [
        "str_to_map($)",
        "url_decode($)",
        "'a' RLIKE $",
        "format_string($, 'a')",
        "assert_true($ > 0)",
    ],
)
@pytest.mark.parametrize("is_local", [False, True], ids=["in a task", "on the driver"])
def test_a_run_searches_whatever_the_error_is_called(session, expression, is_local):
    case = next(each for each in CASES if each.expression == expression)
    rows = session.range(0, 6, 1, 2).selectExpr("id", f"if(id = 3, {case.bad}, {case.good}) AS v")
    if is_local:
        rows = session.sql(f"SELECT * FROM VALUES (2, {case.good}), (3, {case.bad}) t(id, v)")
    with pytest.raises(ERRORS), spa.debug(session) as run:
        rows.selectExpr(applied(case, "v")).collect()
    assert [each.row.id for group in run.failures for each in group.checkpoints] == [3]
