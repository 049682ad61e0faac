"""The stages of a run, in their order: plan, act, grade and merge."""
