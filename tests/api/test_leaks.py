"""Plants secrets in real jobs, and searches all that Spa then shows or saves."""

import gzip
import random
import traceback

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.api.run import data_of
from spa_jupyter.sharing.generated_tests import regression_test
from spa_jupyter.views.widget import Panel
from tests.model import planting

ACME_KEY = planting.word(random.Random("global"))


@pytest.fixture
def word(request):
    chance = random.Random(request.node.name)
    return lambda length=14: planting.word(chance, length)


def displayed(*things):
    return [text for t in things for text in (repr(t), str(t), str(t._repr_mimebundle_()))]


@pytest.fixture
def outputs(tmp_path):
    def of(run, error=None, *more):
        groups = run.failures
        checkpoints = [each for group in groups for each in group.checkpoints]
        texts = displayed(run, run.ignored, *groups, *checkpoints, *more)
        panel = Panel(data_of(run), print)
        texts.append(str(panel.get_state([name for name in panel.keys if name[0] != "_"])))
        for file in (tmp_path / "run.html", tmp_path / "run.spa"):
            run.save(file)
            texts.append(file.read_text())
        texts += displayed(spa.load(tmp_path / "run.spa"))
        if error:
            texts += [*traceback.format_exception(error), repr(error), *error._render_traceback_()]
            texts.append(str(getattr(error, "getMessageParameters", str)()))
        return "\n".join(texts)

    return of


def failure_of(spark, action):
    with pytest.raises(Exception) as raised, spa.debug(spark) as run:
        action()
    assert run.failures, raised.value
    return run, raised.value


def assert_hidden(secrets, text, shown):
    assert shown in text
    for secret in secrets:
        assert secret not in text, text[max(0, text.find(secret) - 200) :][:400]


def refuse(record):
    copy = {"kept": [record]}
    print(copy)
    raise ValueError(f"cannot use {record!r}")


def test_secrets_planted_at_random_reach_no_output(spark, sc, outputs, tmp_path):
    chance = random.Random(0)
    planted = list(planting.values(chance))
    chance.shuffle(planted)
    secrets = [secret for _, secret in planted]
    records = [{"plain": "NEAR", "body": value} for value, _ in planted]
    with spa.debug(spark, mode="ignore-and-debug", window=4) as ignoring:
        sc.parallelize(records, 2).map(refuse).count()
    ignoring.ignored.save(tmp_path / "rejects.jsonl")
    texts = [outputs(ignoring), (tmp_path / "rejects.jsonl").read_text()]
    texts.append(ignoring.ignored.to_pandas().to_csv())

    run, error = failure_of(spark, sc.parallelize(records, 1).map(refuse).collect)
    run.find_all()
    for checkpoint in chance.sample(run.failures[0].checkpoints, 5):
        stepper = checkpoint.replay().step_over().step_over().step_over()
        texts += [*displayed(stepper), regression_test(run._session, checkpoint._captured.id)]
    texts.append(outputs(run, error, checkpoint.trace()))
    assert_hidden(secrets, "\n".join(texts), "NEAR")


@pytest.fixture
def users(tmp_path, word):
    """The last line is bad, and far from the header."""
    passwords = [word() for _ in range(60)]
    lines = [f"user{n};{each};{n if n < 59 else 'n/a'}" for n, each in enumerate(passwords)]
    path = tmp_path / "users.csv.gz"
    path.write_bytes(gzip.compress("\n".join(["name;password;age", *lines]).encode()))
    return str(path), passwords


def age(line):
    return 0 if line.startswith("name") else int(line.rpartition(";")[2])


def test_a_files_header_hides_its_column_in_lines_far_below(spark, sc, users, outputs):
    path, passwords = users
    ages = sc.textFile(path).map(age)
    run, error = failure_of(spark, ages.sum)
    trace = spa.trace(sc.textFile(path).map(len))
    assert_hidden(passwords, outputs(run, error, trace), "user58;•••;58")
    run, error = failure_of(spark, spark.read.text(path).rdd.map(lambda row: age(row[0])).sum)
    assert_hidden(passwords, outputs(run, error), "user58;•••;58")
    run, error = failure_of(spark, sc.parallelize(sc.textFile(path).collect(), 2).map(age).sum)
    assert_hidden(passwords, outputs(run, error), "user58;•••;58")
    rows = spark.read.csv(path, sep=";").where("_c0 != 'name'").rdd
    run, error = failure_of(spark, rows.map(lambda row: int(row[2])).sum)
    assert_hidden(passwords, outputs(run, error), "user58")


@pytest.mark.parametrize("session", ["spark", "connect"])
def test_a_secret_column_is_hidden_in_a_dataframes_lines(request, session, users, outputs):
    spark, (path, passwords) = request.getfixturevalue(session), users
    ages = spark.read.text(path).select(F.udf(age, "int")("value"))
    assert_hidden(passwords, outputs(*failure_of(spark, ages.collect)), "user59;•••;n/a")
    schema = "name string, password string, age int"
    strict = spark.read.csv(path, schema, sep=";", header=True, mode="FAILFAST")
    assert_hidden(passwords, outputs(*failure_of(spark, strict.collect)), "user59;•••;n/a")


def test_a_schema_hides_a_column_of_a_file_with_no_header(spark, outputs, tmp_path, word):
    (tmp_path / "users").write_text(f"1::{(secret := word())}::ann::extra\n")
    schema = "id int, password string, name string"
    strict = spark.read.csv(str(tmp_path / "users"), schema, sep="::", mode="FAILFAST")
    assert_hidden([secret], outputs(*failure_of(spark, strict.collect)), "1::•••::")


@pytest.mark.parametrize("session", ["spark", "connect"])
def test_a_writes_error_hides_the_value_only_of_a_secret_column(
    request, session, outputs, tmp_path, word
):
    spark, secret = request.getfixturevalue(session), word()
    spark.createDataFrame([(secret, "n/a")], "password string, age string").write.json(
        str(tmp_path / "users")
    )
    users = spark.read.json(str(tmp_path / "users"), "password string, age string")

    def written(frame):
        return outputs(*failure_of(spark, lambda: frame.write.format("noop").mode("append").save()))

    renamed = users.select(F.upper("password").alias("p")).select(F.col("p").cast("int"))
    assert_hidden([secret.upper()], written(renamed), "CAST_INVALID_INPUT")
    assert_hidden([secret], written(users.select(F.to_timestamp("password"))), "CAST_INVALID_INPUT")
    assert "'n/a'" in written(users.select(F.sha1("password"), F.col("age").cast("int")))


@pytest.mark.parametrize("session", ["spark", "connect"])
def test_an_inserts_error_hides_a_secret_column(request, session, outputs, word):
    spark, secret = request.getfixturevalue(session), word()
    spark.createDataFrame([(secret,)], "password string").createOrReplaceTempView("logins")
    spark.sql(f"CREATE TABLE pins_{session} (n int) USING parquet")
    insert = f"INSERT INTO pins_{session} SELECT CAST(password AS INT) FROM logins"
    assert_hidden([secret], outputs(*failure_of(spark, lambda: spark.sql(insert))), "CAST_INVALID")


def log_in(line):
    name, pin, _ = line.split("|")
    pwd = pin
    raise ValueError(f"{name} cannot use {pwd} with {ACME_KEY[:10]}")


def test_short_secrets_globals_and_neighbours_are_hidden(spark, sc, outputs, word):
    secrets = [word(5), word()]
    lines = sc.parallelize([f"user{n}|{each}|x" for n, each in enumerate(secrets)], 1)
    run, error = failure_of(spark, lines.map(log_in).collect)
    trace = run.failures[0].checkpoints[0].trace()
    with pytest.raises(spa.SpaError) as raised:
        trace.where(float).inputs()
    text = outputs(run, error, trace)
    text += "".join(traceback.format_exception(raised.value))
    assert_hidden([*secrets, ACME_KEY[:10]], text, "user0 cannot use ••• with •••")


def test_a_later_rule_finds_a_udfs_argument_by_its_column(spark, outputs, word):
    people = spark.createDataFrame([(secret := word(),)], "ssn string")
    run, _ = failure_of(spark, people.select(F.udf(lambda text: int(text))("ssn")).collect)
    assert secret in outputs(run)
    spa.configure(mask="ssn")
    assert_hidden([secret], outputs(run), "ValueError")


def test_a_groups_key_is_hidden_however_short(spark, outputs):
    def total(group, rows):
        raise ValueError

    users = spark.createDataFrame([(42,)], "password int").groupBy("password")
    run, _ = failure_of(spark, users.applyInPandas(total, "n int").collect)
    assert_hidden(["(42,)"], outputs(run), "(•••,)")


def test_no_data_leaves_out_the_names_that_a_pivot_made(spark, outputs, word):
    visits = spark.createDataFrame(
        [("a", secret := word(), "x")], "day string, who string, n string"
    )
    wide = visits.groupBy("day").pivot("who").agg(F.first("n"))
    spa.configure(data=False)
    run, _ = failure_of(spark, wide.rdd.map(refuse).collect)
    assert_hidden([secret], outputs(run), "day")
    run, _ = failure_of(spark, wide.select(wide[1].cast("int")).collect)
    assert_hidden([secret], outputs(run), "CAST")
    with pytest.raises(spa.SpaError) as raised:
        spa.trace(wide, "missing > 1")
    assert_hidden([secret], "".join(traceback.format_exception(raised.value)), "`missing`")
