"""Static analysis of Spark notebooks. The entry point is `interpreter.interpret_notebook`.

Python cells are parsed with `ast` and evaluated over abstract values, with placeholders for values that are known
only at run time. Notebook code is never compiled, imported or executed.
"""
