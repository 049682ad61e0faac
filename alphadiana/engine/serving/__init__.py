"""Model servers that a job starts for itself."""
