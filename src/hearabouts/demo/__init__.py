"""The `demo` command, and the synthetic recordings that it and the tutorials use."""
