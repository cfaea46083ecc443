raw = spark.range(5000).withColumn("score", F.col("id") / 10)
cleaned = raw.where("id % 7 > 0")
scored = cleaned.withColumn("label", F.col("score") > 100)
scored_later = scored.withColumn("score", F.col("score") + 1)
old_stages, new_stages = {"scored": scored}, {"scored": scored_later}
dataset, key = raw, "id"

# %% after against="scored.json"
assert _ == "scored"

# %% before spa.check(dataset)
dataset = raw.withColumn("noise", F.rand())

# %% after spa.check(dataset)
assert [finding.kind for finding in findings] == ["nondeterministic"]
