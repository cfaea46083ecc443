logins = sc.parallelize([{"user": "ann", "password": "Zq7-K3xv", "age": "n/a"}], 1)
# %% after spa.configure(mask=
with spa.debug(mode="ignore-and-debug") as run:
    orders.map(parse).sum()
assert "ValueError" in str(run)
assert "jam" not in str(run)
