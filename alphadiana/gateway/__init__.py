"""The server through which a sandboxed program reaches the model."""
