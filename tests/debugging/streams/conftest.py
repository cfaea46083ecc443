import json
import os

import pytest


class Probes:
    """A folder of JSON files that a stream reads one at a time, and the places that it writes."""

    def __init__(self, folder):
        self.folder, self.files = folder, 0
        self.input, self.out = str(folder / "in"), str(folder / "out")
        self.checkpoint = str(folder / "checkpoint")
        (folder / "in").mkdir()

    def add(self, *readings):
        """Each row's probe is the file's number, a hyphen and the line's, from 1."""
        rows = [
            {"probe": f"{self.files}-{line}", "reading": str(reading)}
            for line, reading in enumerate(readings, 1)
        ]
        path = self.folder / f"probes-{self.files}.json"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        os.utime(path, (1e9 + self.files,) * 2)  # Spark takes them in the order of their times
        path.rename(self.folder / "in" / path.name)
        self.files += 1
        return self

    def read(self, spark, files_in_batch=1):
        schema = "probe string, reading string"
        reader = spark.readStream.option("maxFilesPerTrigger", files_in_batch)
        return reader.json(self.input, schema=schema)

    def writer(self, rows):
        writer = rows.writeStream.option("checkpointLocation", self.checkpoint)
        return writer.trigger(availableNow=True)

    def to_parquet(self, rows):
        return self.writer(rows).start(self.out, format="parquet")

    def written(self, spark, column="degrees"):
        return sorted(row[column] for row in spark.read.parquet(self.out).collect())

    def committed(self):
        return sorted(
            int(each.name) for each in (self.folder / "checkpoint/commits").glob("[0-9]*")
        )


@pytest.fixture
def probes(spark, tmp_path):
    ansi = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", True)
    spark.conf.set("spark.sql.shuffle.partitions", 2)
    yield Probes(tmp_path)
    for query in spark.streams.active:
        query.stop()
    spark.streams.resetTerminated()
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    spark.conf.set("spark.sql.shuffle.partitions", 4)


@pytest.fixture
def probes_alone(tmp_path):
    """For a script that has its own JVM."""
    return Probes(tmp_path)
