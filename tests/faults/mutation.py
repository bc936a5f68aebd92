"""A fuzzer that mutates one input file at a time. Usage: `python -m tests.faults.mutation COUNT DIRECTORY...`."""

import json
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from pathlib import Path

from adfdocs.analysis.diff.compare import Comparison
from adfdocs.config import Settings, load_settings
from adfdocs.loading.catalog import load_catalog
from adfdocs.model.errors import AdfdocsError
from adfdocs.model.serialization import parse_catalog, serialize_catalog
from adfdocs.publish.build import build_site
from adfdocs.publish.review.formats import render_review_markdown

REPLACEMENT_VALUES = [
    *(None, True, 0, -1, 2.5, 10**30, "", "text", "@", "@item()", "[x]", [], [None], [[]], {}, {"value": {}}),
    *({"value": "@activity('x').output", "type": "Expression"}, {"referenceName": 1}, ["a", {"name": []}]),
]
MAX_CPU_SECONDS = 60


def iter_json_positions(value):
    """Yield (container, key) for every value nested in `value`."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_json_positions(value[key])


def mutate_content(data, rng):
    """Return `data` with one mutation: a key deleted, a value replaced, a string truncated or the file truncated."""
    try:
        document = json.loads(data)
    except ValueError:
        document = None
    positions, mutation_selector = list(iter_json_positions(document)), rng.random()
    if not positions or mutation_selector < 0.1:
        return data[: rng.randrange(len(data) + 1)]
    # Choose the key name first; otherwise long column lists would receive most of the mutations.
    positions_by_name = defaultdict(list)
    for container, key in positions:
        positions_by_name[key if isinstance(key, str) else ""].append((container, key))
    container, key = rng.choice(positions_by_name[rng.choice(sorted(positions_by_name))])
    if mutation_selector < 0.35:
        del container[key]
    elif mutation_selector < 0.5 and isinstance(container[key], str):
        container[key] = container[key][: rng.randrange(len(container[key]) + 1)]
    else:
        container[key] = rng.choice(REPLACEMENT_VALUES)
    return json.dumps(document).encode()


def get_resource_keys(catalog, excluded_file):
    """Return (type, name) of the ADF resources defined outside `excluded_file`.

    URIs are not used, because a mutation of the factory's own file may change all of them.
    """
    return {
        (resource.type, resource.name)
        for resource in catalog.resources.values()
        if resource.type.startswith("adf_") and resource.type != "adf_factory" and resource.file != excluded_file
    }


def assert_mutation_is_isolated(settings, original_catalog, mutated_file, site_directory):
    """Assert that `mutated_file` causes no internal error and removes no resource of another file.

    The site is also built if `site_directory` is not None.
    """
    expected_keys = get_resource_keys(original_catalog, mutated_file)
    try:
        if site_directory:
            catalog = build_site(settings, site_directory, keep_history=False).catalog
        else:
            catalog = load_catalog(settings)
    except AdfdocsError as error:
        assert not expected_keys or Path(mutated_file).name in str(error), error
        return
    internal_errors = [finding.message for finding in catalog.findings if finding.code == "internal-error"]
    assert not internal_errors, internal_errors[0]
    assert expected_keys <= get_resource_keys(catalog, None), "another file's resources were lost"
    reloaded_catalog = parse_catalog(b"".join(serialize_catalog(catalog)), "catalog.json")
    render_review_markdown(Comparison(original_catalog, reloaded_catalog).report)


def run_mutations(input_directory, work_directory, mutation_count, first_seed=0, build_interval=25):
    """Mutate a copy of `input_directory`; yield a line for each mutation that crashed, hung or lost other resources."""
    root = Path(shutil.copytree(input_directory, work_directory / "inputs", copy_function=shutil.copyfile))
    config_file = root / "mkdocs.yml"
    settings = load_settings(config_file) if config_file.exists() else Settings(base=str(root), inputs=["."])
    original_catalog = load_catalog(settings)
    files = sorted(path for path in root.rglob("*") if path.suffix.lower() in (".json", ".sql", ".py", ".dtsx", ".csv"))
    for seed in range(first_seed, first_seed + mutation_count):
        rng = random.Random(seed)
        path = rng.choice(files)
        original_content, relative_path = path.read_bytes(), path.relative_to(root).as_posix()
        site_directory = work_directory / "site" if seed % build_interval == 0 else None
        start_time = time.process_time()
        path.write_bytes(mutate_content(original_content, rng))
        try:
            assert_mutation_is_isolated(settings, original_catalog, relative_path, site_directory)
            assert time.process_time() - start_time < MAX_CPU_SECONDS, f"CPU time exceeded {MAX_CPU_SECONDS} s"
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            yield f"{seed} {relative_path}: {Path(frame.filename).name}:{frame.lineno} {error!r:.400}"
        path.write_bytes(original_content)


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as temporary_directory:
            failures = list(run_mutations(Path(argument), Path(temporary_directory), int(sys.argv[1])))
        print(f"{argument}: {len(failures)} failures in {sys.argv[1]} mutations", *failures, sep="\n  ", flush=True)
