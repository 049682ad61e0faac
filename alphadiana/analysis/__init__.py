"""The `aggregate` stage, and all else that reads results: tables, statistics and pages."""
