import json

from tests.helpers.factories import (
    make_copy_activity,
    make_pipeline,
    make_reference,
    make_table_reference,
    write_factory,
)


def make_trigger(pipeline_name, state, hour):
    recurrence = {"frequency": "Day", "interval": 1, "startTime": f"2026-01-01T{hour:02}:00:00Z"}
    return {
        "type": "ScheduleTrigger",
        "runtimeState": state,
        "pipelines": [{"pipelineReference": make_reference("Pipeline", pipeline_name)}],
        "typeProperties": {"recurrence": recurrence},
    }


def make_load_pipeline(table_name):
    return make_pipeline(
        make_copy_activity("Copy", make_table_reference("src", table_name), make_table_reference("stg", table_name))
    )


RESOURCES = {
    "pipeline/orders": make_load_pipeline("orders"),
    "pipeline/stock": make_load_pipeline("stock"),
    "trigger/late": make_trigger("orders", "Started", 22),
    "trigger/early": make_trigger("stock", "Started", 3),
    "trigger/paused": make_trigger("orders", "Stopped", 12),
    "trigger/on_file": make_trigger("stock", "Started", 0) | {"type": "BlobEventsTrigger", "typeProperties": {}},
}


def test_schedule_lists_started_triggers_by_time_and_untimed_ones_apart(adfdocs, tmp_path):
    write_factory(tmp_path, RESOURCES)
    result = adfdocs("schedule", ".", "--from", "2027-01-04", "--days", "1")
    assert result.out.splitlines() == [
        "Monday 2027-01-04 (UTC)",
        "  03:00  early -> stock",
        "  22:00  late -> orders",
        "Not timed",
        "  on_file -> stock: When a file is changed",
    ]
    assert "Stopped triggers omitted: 1" in result.err


def test_schedule_for_table_keeps_only_the_triggers_that_write_it(adfdocs, tmp_path):
    write_factory(tmp_path, RESOURCES)
    options = ("--from", "2027-01-04", "--days", "1", "--for", "stg.orders", "--stopped", "--format", "json")
    assert json.loads(adfdocs("schedule", ".", *options).out)["firings"] == [
        {"at": "2027-01-04T12:00:00Z", "trigger": "adf.shop.trigger.paused"},
        {"at": "2027-01-04T22:00:00Z", "trigger": "adf.shop.trigger.late"},
    ]
