"""The `demo` command and the synthetic scenes that it trains on."""
