"""What one attempt has and leaves behind, whichever agent makes it."""
