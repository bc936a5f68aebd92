"""Redaction of credentials at the input boundary, so that no stage after the readers ever receives one."""
