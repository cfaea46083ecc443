lines = sc.parallelize(["tea,4", "jam,3", "tea,-90", "jam,5", "tea,2"], 2)
totals = lines.map(lambda line: (line[:3], parse(line))).reduceByKey(lambda a, b: a + b)
report = spark.range(-1, 3).toDF("total")


def is_suspect(line):
    return "-" in line


# %% after trace.minimize()
assert culprit.value == "tea,-90"
