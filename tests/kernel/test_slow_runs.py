"""Slow runs in a real kernel: the line under a cell."""


def test_an_unnamed_cell_says_when_it_is_slow(kernel):
    def lines(seconds):
        kernel.run(f"seconds = {seconds}")
        source = "%%spadebug\ntime.sleep(seconds)\nspark.range(3).collect()"
        return [text for text in kernel.run(source).texts if "Slower" in text]

    kernel.run("%%spadebug\nspark.range(3).collect()")
    assert [lines(0) for _ in range(4)] == [[]] * 4
    (line,) = lines(3)
    assert "Mostly idle" in line and line.endswith("spa.last_run().explain()")
    assert "That is unusually slow" in " ".join(kernel.value("spa.last_run().explain()").split())


def test_cells_that_run_beside_a_background_cell_are_not_counted_in_it(kernel):
    nap = "sc.parallelize([0.5], 1).map(lambda seconds: time.sleep(seconds)).count()"
    cell = kernel.run(f"%%spadebug --background --name aside\n{nap}\nspark.range(5).collect()[0]")
    kernel.run("spark.range(1000).count()")
    kernel.wait_for(lambda: cell.of_type("execute_result"))
    metrics = "spa.explain('aside')._data.run.metrics"
    assert kernel.value(f"{metrics}['jobs'], {metrics}['input_rows']") == "(2.0, 6.0)"
    assert kernel.value("sc.getLocalProperty('spa.timed') is None") == "True"
