"""What is taken for a secret, and what is not. None of this needs Spark."""

import json
import random
from urllib.parse import quote

import pandas
import pytest

from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.masking import MASK, Masker, is_secret_name, is_secret_pair
from spa_jupyter.model.masking.columns import header_in, headers_in_code
from spa_jupyter.model.masking.json_values import as_json
from tests.model import planting

WORD = planting.word(random.Random(0))


def sketch(value):
    return Sketcher().sketch(value)


def shown(value, name="", masker=None):
    masker = masker or Masker()
    masker.learn(sketch(value), name)
    return masker.preview(sketch(value), name)


def knowing(secret):
    masker = Masker()
    masker.learn(sketch(secret), "password")
    return masker


@pytest.mark.parametrize("seed", range(20))
def test_planted_secrets_are_hidden_and_remembered(seed):
    for value, secret in planting.values(random.Random(seed)):
        masker = Masker()
        assert secret not in repr(shown(value, masker=masker)), value
        assert secret not in masker.text(f"cannot use {secret!r}"), value
        if isinstance(value, str):
            assert secret not in (once := masker.string(value)), value
            assert secret not in repr(shown(value.encode())) or "\n" in value, value
            assert masker.string(once) == once


ORDINARY = {
    "token_count": 512,
    "max_tokens": 100_000,
    "prompt_tokens": 12,
    "token": "the",
    "tokens": ["The", "cat", "42nd"],
    "eos_token": "</s>",
    "token_type": "Bearer",
    "tokenizer": "bert-base-uncased",
    "passenger": "Ann B2",
    "passed": "yes",
    "pass": 17,
    "pass_rate": 0.93,
    "bypass": "A4",
    "key": WORD,
    "primary_key": WORD,
    "PARTITION_KEY": WORD,
    "s3_key": "logs/Day1.gz",
    "customer_key": "0cc175b9c0f1b6a831c399e269772661",
    "CUSTOMER_KEY": "C-1001",
    "keyword": "Spark4Ever",
    "author": "Ann",
    "secretary": "Bob",
    "password_length": 12,
    "password_changed_at": "2024-01-01T10:00:00Z",
    "secret_name": "orders-db",
    "session_id": 48213,
    "account_key": 1001,
    "product_key": "SKU-12ab34",
    "next_token": "U.S.",
    "passenger_name": "Ann1Bxxx2Cy",
    "connection_strength": 5,
    "authorization_amount": 1250.5,
    "api_key_id": 7,
    "failed_password_logins": 3,
    "password_reset": "yes",
    "test_pass": "OK",
    "bus_pass": "monthly",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_value_is_shown(name):
    value = ORDINARY[name]
    assert not is_secret_name(name, value)
    for held in ({name: value}, (name, value), json.dumps({name: value}), f"{name}={value}"):
        assert MASK not in repr(shown(held)), held


@pytest.mark.parametrize("word", ["token", "password", "secret", "pass", "auth"])
def test_a_words_count_is_shown(word):
    assert not is_secret_pair(word, 1700)
    assert is_secret_pair(word, WORD)
    assert MASK not in repr(shown([[word, 1700], (word, 17), repr((word, 17))]))


def test_a_dict_of_counts_is_shown_and_a_pin_is_not():
    many = {f"word{letter}": 1 for letter in "abcdefghijklmnopqrstuvwxyz"}
    for counts in ({"password": 17, "the": 2000}, {"password": 1700, **many}):
        for held in (counts, json.dumps(counts)):
            masker = Masker()
            assert MASK not in repr(shown(held, masker=masker))
            assert as_json(held, masker, masker) == held
    for record in ({"id": 3, "password": 1234}, {"user": "ann", "password": 123}):
        assert MASK in shown(record).text and MASK in shown(json.dumps(record)).text
        assert as_json(record, Masker(), Masker())["password"] == MASK


def test_an_unquoted_password_is_hidden_up_to_the_next_setting():
    masker = Masker()
    line = shown("user=ann password=hunter rejected twice host=db", masker=masker)
    assert line.text == "'user=ann password=••• host=db'"
    assert masker.text("rejected: hunter") == "rejected: •••"
    assert masker.text("bad 'pwd=a b c' in line 3") == "bad 'pwd=•••' in line 3"
    assert masker.text("sent api_key=abc to ann") == "sent api_key=••• to ann"


@pytest.mark.parametrize(
    "text",
    [
        "the password must be longer",
        "abfss://container1234@account.dfs.core.windows.net/a ssh://git@host.invalid:22/a",
        "http://host.invalid:8080/a?to=ann@b.invalid",
        "task-scheduler-event-loop-thread ASIAPACIFICREGION disk_test_0123456789ab",
        "['password', 'age', 'name']",
        "name,password,age",
        '[{"value": "tea", "name": "drink"}, {"name": "password"}, {"value": "milk"}]',
        "- name: drink\n  value: tea\n- name: password",
        '{"value": 17, "key": "password"}',
        "The secret of it, he said\nis patience, and luck",
        "/data/Warehouse2024/Orders/Daily/Part0001 0cc175b9c0f1b6a831c399e269772661a831c399",
        "mkdir -p folder; sort -u file; password=None",
    ],
)
def test_an_ordinary_text_is_shown(text):
    assert Masker().string(text) == text


def test_the_rest_of_a_text_stays():
    assert Masker().text(f'{{"api_keys": ["a", "{WORD}"], "n": 1}}') == '{"api_keys": •••, "n": 1}'
    assert Masker().text(f"f(pwd=a;{WORD}&to=tea) ok") == "f(pwd=•••&to=tea) ok"


def test_code_loses_its_literals_and_keeps_its_columns():
    code = 'auth = (row["user"], "abc")\npassword = given\nget(f"/?key={k}", token="a1b2")'
    assert Masker().source(code) == code.replace("abc", "•••").replace("a1b2", "••••")


@pytest.mark.parametrize("secret", ["q7Zx4", "abc", 1234, 'it\'s "é"\\ &x', WORD * 30, "a b " * 90])
def test_a_known_secret_is_hidden_however_a_message_quotes_it(secret):
    masker, text = knowing(secret), str(secret)
    for form in (text, repr(text)[1:-1], json.dumps(text)[1:-1], quote(text, safe=""), text[:200]):
        assert masker.text(f"bad ({form}), sorry") == f"bad ({MASK}), sorry"


def test_a_part_of_a_known_secret_is_hidden_unless_it_is_ordinary():
    assert knowing(WORD).text(f"{WORD[:9]}... {WORD.upper()}") == f"{MASK}... {MASK}"
    for secret, text in (("alice1990!", "alice1990"), ("abc", "abcd"), ("1", "line 1")):
        assert knowing(secret).text(text) == text
    assert knowing("1").text("bad '1'") == f"bad '{MASK}'"


@pytest.mark.parametrize(
    "teach",
    [
        lambda masker: masker.learn_header(header_in("name,password,age")),
        lambda masker: masker.learn_header(*headers_in_code('  a, pwd, n = line.split(",")')),
        lambda masker: masker.learn(sketch("hunter"), "password"),
    ],
    ids=["header", "code", "one line's secret"],
)
def test_a_secret_column_is_hidden_in_every_line(teach):
    lines = ["name,password,age", "ann,hunter,31", 'bob,"a,b",n/a', "cy,z,5", "dee,,6"]
    masker = Masker()
    teach(masker)
    masker.learn_lines(map(sketch, lines[1:]))
    hidden = ["ann,•••,31", 'bob,"•••",n/a', "cy,•••,5", "dee,,6"]
    assert list(map(masker.string, lines[1:])) == hidden


def test_a_secret_that_has_moved_to_another_column_is_hidden():
    masker, lines = Masker(), [f"Lee,Ann,{WORD},31", "bob,hunter"]
    masker.learn_header(header_in("name,password,age"))
    masker.learn_lines(map(sketch, lines))
    assert list(map(masker.string, lines)) == ["Lee,•••,•••,31", "•••,•••"]


def test_a_private_key_is_hidden_when_each_line_is_a_record():
    lines, masker = [planting.pem_line("BEGIN"), WORD, planting.pem_line("END"), "next"], Masker()
    masker.learn_lines(map(sketch, lines))
    assert [masker.string(line) for line in lines[1::2]] == [MASK, "next"]


def test_json_hides_secrets_far_into_a_value_and_no_other_records_short_ones():
    planted = [each for each in planting.values(random.Random(0)) if type(each[0]) is not str]
    named = [(value, secret) for value, secret in planted if repr(value).count(secret) == 1]
    for value, secret in [*named[:9], (pandas.Series({"password": WORD}), WORD)]:
        assert secret not in json.dumps(as_json(value, Masker(), Masker())), value
    assert as_json([1234, "plum"], Masker(), knowing([1234, ("pwd", "plum")])) == [1234, "plum"]
