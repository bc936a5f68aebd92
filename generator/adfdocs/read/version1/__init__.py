"""Conversion of Data Factory version 1 definitions to the version 2 format."""
