"""The `resolve_config` stage: finding what is left to do, and dividing it among jobs."""
