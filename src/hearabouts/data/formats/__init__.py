"""Reading labels: class folders, tables, annotation files and the layouts of public data sets."""
