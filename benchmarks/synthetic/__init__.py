"""A seeded generator of irregular factories in ADF Studio's git format."""

import random
from pathlib import Path

from benchmarks.synthetic.factory import FactoryGenerator
from benchmarks.synthetic.jobs import JOB_WEIGHTS
from benchmarks.synthetic.tables import TablePool

PAGES_PER_FACTORY_RANGE = (150, 2500)  # ADF allows 5,000 resources per factory.


def generate_project(root: Path, page_count: int, seed: int = 1, factory_count: int | None = None) -> Path:
    """Write a project of about `page_count` pages and ten times as many columns to `root`; return its mkdocs.yml.

    If `factory_count` is set, the pages are divided equally among that many factories.
    """
    rng = random.Random(seed)
    pool = TablePool(rng)
    generated_page_count = factory_number = 0

    def is_complete() -> bool:
        return factory_number >= factory_count if factory_count else generated_page_count >= page_count * 0.98

    while not is_complete():
        factory_number += 1
        if factory_count:
            page_quota = page_count // factory_count
        else:
            page_quota = min(rng.randint(*PAGES_PER_FACTORY_RANGE), page_count // 2, page_count - generated_page_count)
        factory = FactoryGenerator(root, factory_number, rng, pool)
        while factory.page_count < page_quota:
            (add_job,) = rng.choices(list(JOB_WEIGHTS), list(JOB_WEIGHTS.values()))
            add_job(factory)
        factory.add_orchestration()
        generated_page_count += factory.page_count
    config_path = root / "mkdocs.yml"
    config_path.write_text(
        "site_name: Synthetic project\nuse_directory_urls: false\n"
        "plugins:\n  - adfdocs:\n      inputs: [factories]\n      sql: [database]\n"
    )
    (root / "docs").mkdir(exist_ok=True)
    return config_path
