rule fixture:
    """Check the protocol's accounting without a model. Each time writes a new folder."""
    log:
        "results/fixture.log",
    localrule: True
    run:
        shell("{dag.python} -m alphadiana.fixture 2>&1 | tee {log:q}")
