"""`%spa reload`. It has a kernel of its own, since a reload leaves Spa's hooks on for good."""


def test_reload_reaches_warm_workers_and_says_what_it_did_in_one_line(bare_kernel, tmp_path):
    kernel, module = bare_kernel, tmp_path / "rates.py"
    module.write_text("def rate(n):\n    return n\n")
    total = "sc.parallelize([1, 2], 1).map(lambda n: rates.rate(n)).sum()"
    kernel.run("%load_ext spa_jupyter\nimport pyspark, rates\nsc = pyspark.SparkContext('local')")
    assert kernel.value(total) == "3"
    assert kernel.run("%spa reload").printed == "No module of yours has changed on disk.\n"

    module.write_text("def rate(n):\n    return n * 10\n")
    (line,) = kernel.run("%spa reload rates  # a remark").printed.splitlines()
    assert line.startswith("Reloaded rates")
    assert kernel.value(f"rates.rate(1), {total}") == "(10, 30)"

    for source, name, said in [
        ("def rate(n:\n", "rates", "syntax error"),
        ("1 / 0\n", "", "ZeroDivisionError"),
        ("", "no_such_module", "no_such_module"),
    ]:
        module.write_text(source)
        cell = kernel.run(f"%spa reload {name}")
        (line,) = cell.printed.splitlines()
        assert cell.status == "error" and line.startswith("UsageError") and said in line
