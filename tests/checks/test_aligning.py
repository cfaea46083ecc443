import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pandas
import pytest
from pandas import DataFrame

import spa_jupyter as spa

VERSION_1 = Path(__file__).parent / "sample_v1.json"


def orders(count=20_000):
    return DataFrame({"id": range(count), "price": [n * 1.5 for n in range(count)], "shop": "a"})


def differences(stage):
    return stage.missing, stage.extra, stage.duplicated, stage.changed


def whole(before, after, key="id", **options):
    return spa.align({"a": DataFrame(before), "b": DataFrame(after)}, key, 100, **options)


@pytest.mark.smoke
def test_a_sample_is_followed_through_all_three_kinds_of_dataset(spark):
    raw = orders()
    table = spark.range(20_000).selectExpr("CAST(id AS INT) id", "id * 1.5D price", "'a' shop")
    cleaned = table.where("id % 10 > 0")
    scored = cleaned.rdd.map(lambda row: {"id": row.id, "price": row.price + (row.id % 4 == 1)})
    with spa.debug(spark) as run:
        alignment = spa.align(
            {"raw": raw, "table": table, "cleaned": cleaned, "scored": scored}, "id"
        )
    sampled = list(spa.sample(raw, "id").id)
    assert alignment.first_divergence == "cleaned"
    assert differences(alignment.stages["cleaned"]) == (
        [n for n in sampled if n % 10 == 0],
        [],
        [],
        [],
    )
    assert 1200 < alignment.stages["cleaned"].estimated["missing"] < 3000
    changed = [n for n in sampled if n % 4 == 1]
    assert differences(alignment.stages["scored"]) == ([], [], [], changed)
    assert alignment.stages["scored"].columns == {"price": len(changed)}
    assert run._session.actions.count == 0


def test_a_dataset_that_ignores_exceptions_can_be_aligned(sc):
    texts = sc.parallelize(["1", "x", "3"], 1)
    with pytest.warns(spa.SpaWarning):
        stages = {"raw": texts, "ok": spa.ignore_exceptions(texts.map(lambda t: str(int(t))))}
        assert spa.align(stages, lambda text: text, 100).stages["ok"].missing == ["x"]


def test_ids_go_missing_appear_repeat_and_change():
    alignment = whole(
        {"id": [1, 2, 3, 4, None], "v": list("abcde")},
        {"id": [2, 2, 3, 4, 9], "v": list("bbXdz"), "new": 0},
    )
    assert differences(alignment.stages["b"]) == ([None, 1], [9], [2], [3])
    assert differences(alignment.stages["a"]) == ([], [], [], [])
    assert "3 v: 'c' -> 'X'" in repr(alignment) and "only one side has them: new" in repr(alignment)


def test_the_rows_of_a_repeated_id_are_compared_in_any_order():
    before = {"id": [1, 1, 2, 2, 3, 3, 4], "v": [0.1, 0.2, 1, 2, 5, 6, 7]}
    after = {"id": [1, 1, 2, 2, 3, 4, 4], "v": [0.2, 0.1 + 1e-12, 2, 3, 5, 7, 8]}
    assert differences(whole(before, after).stages["b"]) == ([], [], [4], [2, 3, 4])


def test_floats_may_differ_by_the_tolerance_at_any_depth():
    before = {"id": [1, 2], "v": [[{"x": 0.3}], float("nan")]}
    after = {"id": [1, 2], "v": [[{"x": 0.1 + 0.2}], None]}
    assert whole(before, after).first_divergence is None
    assert whole(before, after, tolerance=0).stages["b"].changed == [1]
    assert whole({"id": [1], "v": [10**12]}, {"id": [1], "v": [10**12 + 1]}).first_divergence


def test_two_pipelines_are_compared_stage_by_stage():
    raw = orders(100)
    old = {"raw": raw, "kept": raw[:50], "scored": raw[:50].assign(score=1.0)}
    new = {**old, "scored": raw[:50].assign(score=[1.0] * 49 + [2.0])}
    alignment = spa.align(new, ["id", "shop"], 100, against=old)
    assert alignment.first_divergence == "scored"
    assert alignment.stages["scored"].changed == [(49, "a")]
    with pytest.raises(spa.SpaError, match="'typo' has no namesake"):
        spa.align({"typo": raw}, "id", against=old)


def test_ids_spelt_otherwise_are_found_outside_the_sample(spark):
    def table(id):
        return spark.range(2000, numPartitions=1).selectExpr(f"{id} AS id")

    stages = {
        "numbers": table("id"),
        "type": table("string(id)"),
        "leading zeros": table("lpad(id, 6, '0')"),
        "spaces": table("concat(lpad(id, 6, '0'), '\u00a0')").rdd,
    }
    for name, stage in list(spa.align(stages, "id").stages.items())[1:]:
        assert {reason for _, _, reason in stage.lookalikes} == {name}
        assert set(stage.missing) <= {before for before, _, _ in stage.lookalikes}


def test_a_composite_id_with_a_null_is_found_under_another_spelling(spark):
    before = spark.range(2000, numPartitions=1).selectExpr("concat(id, '.0') a", "NULL b", "id c")
    stages = {"before": before, "after": before.selectExpr("c a", "b", "c")}
    stage = spa.align(stages, ["a", "b", "c"]).stages["after"]
    twins = {old: new for old, new, _ in stage.lookalikes}
    assert stage.missing and all(twins[id] == (id[2], None, id[2]) for id in stage.missing)


def test_several_ways_of_spelling_are_named_together():
    alignment = whole({"id": ["Ann", 7, 8]}, {"id": [" ann", "007", "8.0"]})
    assert alignment.stages["b"].lookalikes == [
        (7, "007", "leading zeros and type"),
        (8, "8.0", "type"),
        ("Ann", " ann", "case and spaces"),
    ]
    assert "1 id differs only in case and spaces, such as 'Ann' and ' ann'" in repr(alignment)


def test_finding_nothing_says_what_could_have_been_missed():
    alignment = spa.align({"a": orders(), "b": orders()}, "id")
    assert alignment.first_divergence is None
    assert 0.99**alignment.could_miss > 0.05 >= 0.99 ** (alignment.could_miss + 1)
    assert "A fault in up to 298 ids" in repr(alignment)
    assert "holds no id" in repr(spa.align({"a": orders(0), "b": orders(0)}, "id"))


def test_the_funnel_is_static_and_keeps_text_as_text_and_secrets_hidden():
    before = {"id": ["<img>", "b"], "<b>": ["<script>", "x"], "password": ["hunter2!", "swordfish"]}
    after = {"id": ["<img>"], "<b>": ["hunter3!"], "password": ["hunter3!"]}
    alignment = whole(before, after)
    for shown in (alignment, alignment.stages["b"]):
        html = shown._repr_mimebundle_()["text/html"]
        assert "&lt;script&gt;" in html and "1 missing" in html
        assert not any(text in html for text in ("<script", "<img", "<svg", "hunter", "swordfish"))
    assert "hunter" not in repr(alignment)


def every_type():
    return DataFrame(
        {
            "id": [1, 2],
            "day": [date(2024, 2, 29), None],
            "at": [datetime(2024, 1, 1, 12, tzinfo=UTC), pandas.NaT],
            "took": [timedelta(seconds=1.5), timedelta(0)],
            "price": [Decimal("1.10"), Decimal(0)],
            "score": [0.25, float("inf")],
            "raw": [b"\xff", b""],
            "nested": [{"tags": {"b", "a"}, 1: (True, None)}, {}],
            "api_key": ["sk-first-key", "sk-second-key"],
        }
    )


def test_a_sample_of_the_first_version_can_still_be_read():
    now = every_type()
    assert spa.align({"scored": now}, ["id", "day"], against=VERSION_1).first_divergence is None
    now.loc[1, "api_key"] = "sk-other-key"
    alignment = spa.align({"scored": now}, ["id", "day"], against=VERSION_1)
    assert alignment.stages["scored"].changed == [(2, None)]
    assert "the saved sample 'model 1'" in repr(alignment)


def test_a_saved_sample_is_written_in_that_format(tmp_path):
    spa.align({"scored": every_type()}, ["id", "day"], 100).save(tmp_path / "s", "model 1")
    assert "sk-" not in (tmp_path / "s").read_text()

    def settled(path):
        document = json.loads(path.read_text()) | {"saved_at": "", "nonce": ""}
        for row in document["stages"][0]["rows"]:
            assert list(row.pop()) == ["digest"]
        return document

    assert settled(tmp_path / "s") == settled(VERSION_1)


def test_a_later_run_takes_the_saved_recipe_and_can_match_masked_ids(tmp_path):
    sessions = DataFrame({"session_id": [f"session-{n}" for n in range(400)], "v": 1})
    spa.align({"a": sessions}, "session_id", 20, "pepper", hash="sha1").save(path := tmp_path / "s")
    assert "session-" not in path.read_text()
    sampled = spa.sample(sessions, "session_id", 20, "pepper", "sha1")
    stage = spa.align({"a": sampled[1:].assign(v=2)}, "session_id", against=path).stages["a"]
    assert (len(stage.missing), stage.changed) == (1, sorted(sampled.session_id[1:]))
    assert "session-" not in repr(stage)
    with pytest.raises(spa.SpaError, match="saved with salt='pepper'"):
        spa.align({"a": sessions}, "session_id", salt="", against=path)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace("decimal", "pickle"), "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer Spa"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(tmp_path, damage, complaint):
    (tmp_path / "s").write_text(damage(VERSION_1.read_text()))
    with pytest.raises(spa.SpaError, match=complaint):
        spa.align({"scored": every_type()}, ["id", "day"], against=tmp_path / "s")


def test_a_path_that_leads_nowhere_is_named(tmp_path):
    with pytest.raises(spa.SpaError, match="cannot be read"):
        spa.align({"a": orders(1)}, "id", against=tmp_path / "none")
    with pytest.raises(spa.SpaError, match="Cannot write"):
        spa.align({"a": orders(1)}, "id").save(tmp_path / "none" / "s")


def test_a_sample_that_holds_no_id_is_widened_or_refused(tmp_path):
    raw = orders(5)
    stages = {"raw": raw, "cleaned": raw.assign(price=-1)}
    assert spa.sample(raw, "id").empty
    assert spa.align(stages, "id").first_divergence == "cleaned"
    assert spa.align({"raw": raw[:0], "cleaned": raw[:0]}, "id").first_divergence is None
    with pytest.raises(spa.SpaError, match="1% sample holds no id of stage 'cleaned'"):
        spa.align(stages, "id", percent=1)
    spa.align({"cleaned": raw}, "id").save(tmp_path / "s")
    later = spa.align({"cleaned": stages["cleaned"]}, "id", against=tmp_path / "s")
    assert later.first_divergence == "cleaned"
