# Snakemake applies this to every invocation, beside any --profile.
nolock: true  # AlphaDiana's own lock keeps a second invocation out, and survives kill -9
rerun-incomplete: true  # a table that was being written at a kill is made again
keep-going: true  # one failed job must not cancel days of work in the others
force-use-threads: true  # resolve_config uses the experiment that is already loaded
scheduler: greedy
