"""Readers for external code that activities run: SQL, notebooks, SSIS packages and Hive scripts."""
