"""Builders of activities with dependency conditions, for the checks on how pipelines run."""

from tests.helpers.factories import (
    build_test_catalog,
    make_activity,
    make_copy_activity,
    make_expression,
    make_pipeline,
    make_reference,
    make_table_reference,
    shorten_uri,
)


def add_conditions(activity, /, **conditions):
    """Return `activity` with a dependency on each name in `conditions`, whose alternatives are separated by spaces."""
    dependencies = [{"activity": name, "dependencyConditions": text.split()} for name, text in conditions.items()]
    return activity | {"dependsOn": dependencies}


def deactivate(activity, marked_state="Succeeded"):
    return activity | {"state": "Inactive", "onInactiveMarkAs": marked_state}


def make_load(name, source, target, **type_properties):
    """Return a Copy between two tables of the schema `dbo`."""
    tables = make_table_reference("dbo", source), make_table_reference("dbo", target)
    return make_copy_activity(name, *tables, **type_properties)


def make_script(name, text):
    service = {"linkedServiceName": make_reference("LinkedService", "dw")}
    return make_activity(name, "Script", extra_properties=service, scripts=[{"type": "Query", "text": text}])


def make_call(name, pipeline_name, /, wait=True, **arguments):
    reference = make_reference("Pipeline", pipeline_name)
    return make_activity(name, "ExecutePipeline", pipeline=reference, waitOnCompletion=wait, parameters=arguments)


def make_loop(name, *activities, items="@createArray('a', 'b')", **type_properties):
    return make_activity(name, "ForEach", items=make_expression(items), activities=list(activities), **type_properties)


def make_if(name, expression, if_true, if_false=()):
    branches = {"ifTrueActivities": list(if_true), "ifFalseActivities": list(if_false)}
    return make_activity(name, "IfCondition", expression=make_expression(expression), **branches)


def make_trigger(*pipeline_names, **arguments):
    calls = [
        {"pipelineReference": make_reference("Pipeline", name), "parameters": arguments} for name in pipeline_names
    ]
    recurrence = {"frequency": "Day", "interval": 1, "startTime": "2026-01-01T00:00:00Z"}
    return {"type": "ScheduleTrigger", "pipelines": calls, "typeProperties": {"recurrence": recurrence}}


def find_subjects(root, code, activities, resources=None, **options):
    """Return the short URIs with a finding of `code`. `activities` form the pipeline `main`, and are named alone."""
    catalog = build_test_catalog(root, {"pipeline/main": make_pipeline(*activities), **(resources or {})}, **options)
    uris = (shorten_uri(finding.uri) for finding in catalog.findings if finding.code == code)
    return {uri.removeprefix("pipeline.main.activity.") for uri in uris}
