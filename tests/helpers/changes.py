"""A small factory for tests of changes, with the lineage crm.people -> stg.people -> dim.person -> rpt.mailing."""

from adfdocs.analysis.diff.compare import Comparison, compare_catalogs
from tests.helpers.factories import build_test_catalog, make_copy_activity, make_pipeline, make_table_reference

FULL_MAPPING = {"id": "id", "email": "email"}


def create_land_pipeline(mapping=FULL_MAPPING, source_dataset=None, sink_dataset=None, **settings):
    """Return a pipeline that copies `source_dataset` (default crm.people) to `sink_dataset` (default stg.people)."""
    source_dataset = source_dataset or make_table_reference("crm", "people")
    return make_pipeline(
        make_copy_activity(
            "Copy", source_dataset, sink_dataset or make_table_reference("stg", "people"), mapping=mapping, **settings
        )
    )


def create_model_pipeline(mapping):
    """Return a pipeline that copies stg.people to dim.person with `mapping`."""
    return make_pipeline(
        make_copy_activity(
            "Copy", make_table_reference("stg", "people"), make_table_reference("dim", "person"), mapping=mapping
        )
    )


PEOPLE_PIPELINES = {
    "pipeline/land": create_land_pipeline(),
    "pipeline/model": create_model_pipeline(FULL_MAPPING),
    "pipeline/mail": make_pipeline(
        make_copy_activity(
            "Copy",
            make_table_reference("dim", "person"),
            make_table_reference("rpt", "mailing"),
            mapping={"email": "send_to"},
        )
    ),
}


def apply_edits(resources, edits):
    """Return `resources` updated with `edits`, in which a value of None deletes the resource."""
    return {key: value for key, value in (resources | edits).items() if value is not None}


def compare_with_edits(root, edits, resources=PEOPLE_PIPELINES) -> Comparison:
    """Write `resources` under `root` with and without `edits`, and compare the two catalogs."""
    old = build_test_catalog(root / "old", apply_edits(resources, {}))
    new = build_test_catalog(root / "new", apply_edits(resources, edits))
    return compare_catalogs(old, new)
