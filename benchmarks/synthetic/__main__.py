import argparse
from pathlib import Path

from benchmarks.synthetic import generate_project

parser = argparse.ArgumentParser(prog="python -m benchmarks.synthetic", description="Generate a synthetic project.")
parser.add_argument("output_directory", type=Path)
parser.add_argument("--pages", type=int, default=500)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
print(generate_project(options.output_directory, options.pages, options.seed))
