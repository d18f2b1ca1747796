"""Writes docs/python.md from the source's signatures and docstrings. Usage: python docs/make_reference.py"""

import ast
from collections.abc import Iterator
from pathlib import Path

DOCS = Path(__file__).parent
SOURCE = DOCS.parent / "src" / "hearabouts"
WIDTH = 100

# Each section's entries: the module, the name, and for a class those of its methods that are meant for users.
SECTIONS = {
    "Predicting": [
        "inference.model load",
        "inference.model Model labels multi_label sample_rate precisions predict timeline predict_files detect"
        " detect_files stream embed",
        "inference.prediction Prediction to_dict",
        "inference.events Event to_dict",
        "inference.stream Stream push finish results",
    ],
    "Training": ["training.api train", "training.api crossval", "inference.combine ensemble"],
    "Evaluating": [
        "evaluation.evaluate evaluate",
        "evaluation.results Evaluation to_dict describe write_clips",
        "model.results Results",
        "model.results Metrics",
        "model.results EventResults",
        "model.results EventMetrics",
        "report.__init__ write_report",
    ],
    "Data": ["data.inspection inspect", "data.inspection Inspection", "downloading download"],
    "Exporting": ["onnx_export.export export", "onnx_export.export Exported", "dcase.submit submit"],
    "Errors": ["errors HearaboutsError"],
}
DOCUMENTED = {entry.split()[1] for entries in SECTIONS.values() for entry in entries}

INTRODUCTION = """<!-- Written by docs/make_reference.py. Edit the docstrings, and run it again. -->

# Python API

The functions are attributes of `hearabouts`, except `hearabouts.report.write_report`.
[Predicting](predicting.md#python) and [Training](training.md#python) have examples.
Notes and progress go to the logger `hearabouts`.

`PathLike` is a string or a path object, and `Paths` is one or several of those. An `Interval` is a pair (low, high).
A `Status` is [one of four strings](predicting.md#answers)."""


def definition(parent: ast.Module | ast.ClassDef, name: str) -> ast.FunctionDef | ast.ClassDef:
    """The last one of that name, since overloads stand before their implementation."""
    return [node for node in parent.body if getattr(node, "name", None) == name][-1]


def docstring(node: ast.FunctionDef | ast.ClassDef) -> str:
    text = ast.get_docstring(node)
    if not text:
        raise SystemExit(f"{node.name} has no docstring.")
    return text


def parameters(function: ast.FunctionDef) -> Iterator[str]:
    def shown(argument: ast.arg, default: ast.expr | None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    arguments = function.args
    positional = [argument for argument in arguments.args if argument.arg != "self"]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    yield from map(shown, positional, defaults)
    if arguments.kwonlyargs:
        yield "*"
        yield from map(shown, arguments.kwonlyargs, arguments.kw_defaults)


def describe_function(function: ast.FunctionDef, name: str) -> list[str]:
    returns = ast.unparse(function.returns)
    if "property" in map(ast.unparse, function.decorator_list):
        signature = f"{name}: {returns}"
    else:
        signature = f"{name}({', '.join(parameters(function))}) -> {returns}"
    if len(signature) > WIDTH:
        signature = "\n".join([f"{name}(", *(f"    {each}," for each in parameters(function)), f") -> {returns}"])
    return [f"```python\n{signature}\n```", docstring(function)]


def describe_class(cls: ast.ClassDef, methods: list[str], lines: list[str]) -> list[str]:
    """A field is shown with the comment on its line."""
    parts = [docstring(cls)]
    for base in map(ast.unparse, cls.bases):
        if base in DOCUMENTED:
            parts.append(f"It has all fields of [`{base}`](#{base.lower()}), and these:")
    fields = []
    for field in (node for node in cls.body if isinstance(node, ast.AnnAssign)):
        comment = lines[field.end_lineno - 1][field.end_col_offset :]
        fields.append(f"{ast.unparse(field.target)}: {ast.unparse(field.annotation)}{comment}")
    if fields:
        parts.append("\n".join(["```python", *fields, "```"]))
    for method in methods:
        parts += describe_function(definition(cls, method), f"{cls.name}.{method}")
    return parts


def reference() -> str:
    parts = [INTRODUCTION]
    for title, entries in SECTIONS.items():
        parts.append(f"## {title}")
        for module, name, *methods in map(str.split, entries):
            source = (SOURCE / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
            node = definition(ast.parse(source), name)
            parts.append(f"### `{name}`")
            if isinstance(node, ast.ClassDef):
                parts += describe_class(node, methods, source.splitlines())
            else:
                parts += describe_function(node, name)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (DOCS / "python.md").write_text(reference(), encoding="utf-8")
