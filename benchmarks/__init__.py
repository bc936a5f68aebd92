"""Benchmarks of adfdocs on synthetic or real inputs. Run `python -m benchmarks --help` from the repository root."""
