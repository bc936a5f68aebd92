"""The script language of Mapping Data Flows, flowlets and function libraries.

`script` parses a script, and `interpreter` traces its columns.
"""
