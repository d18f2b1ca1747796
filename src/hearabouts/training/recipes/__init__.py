"""Recipes: TOML that says what to train and how. docs/recipes.md explains every key. Needs no torch."""
