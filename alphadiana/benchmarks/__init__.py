"""The benchmarks, which load tasks from files, folders or the Hugging Face Hub."""
