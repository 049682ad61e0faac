import os

import pytest

from tests.drill import SAMPLES, drill
from tests.support import require


@pytest.mark.parametrize("setup", SAMPLES)
def test_a_model_that_is_always_right_ends_at_100_percent(tmp_path, setup):
    require(setup == "direct_llm" or os.access("/usr/bin/bwrap", os.X_OK), "bwrap")
    totals = drill(tmp_path, setup, faults=10, seed=1)
    assert totals["faults"] == 10 and totals["samples"] >= SAMPLES[setup]
