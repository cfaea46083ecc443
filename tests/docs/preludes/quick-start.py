# %% never make demo
# It installs, starts a server and runs these tests. .ci/run installs, and runs `make test`.
