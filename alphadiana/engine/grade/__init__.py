"""The `grade` stage: giving each completed attempt a verdict."""
