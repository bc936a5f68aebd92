"""Crawling live factories through Azure Resource Manager, and storing the result as a snapshot."""
