"""Exports of the catalog and its findings, in formats that other tools read."""
