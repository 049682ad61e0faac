rule grade:
    """Grade the completed attempts that have no verdict under the current scorer."""
    input:
        dag.acted,
    output:
        touch(dag.receipt("grade-{position}-{shard}")),
    log:
        dag.log("grade-{position}-{shard}"),
    localrule: True
    run:
        shell(dag.command("grade", "{wildcards.position} {wildcards.shard}"))


# A scorer that runs test suites is too heavy for a cluster's login node.
use rule grade as grade_on_node with:
    output:
        touch(dag.receipt("node-grade-{position}-{shard}")),
    retries: dag.retries(5)
    localrule: False
    resources:
        **dag.grade_resources(),
