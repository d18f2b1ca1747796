"""The layouts of public data sets and of other programs. Each module has a `read` that `layouts.LAYOUTS` lists."""
