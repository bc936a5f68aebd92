"""Comparison of two catalogs: the changes, the breakages that they cause, and the resources downstream of them."""
