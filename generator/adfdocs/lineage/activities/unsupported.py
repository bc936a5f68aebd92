"""The activity types whose lineage cannot be derived from any definition."""

from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.config_snippets import format_lineage_snippet
from adfdocs.model.json import get_text

# The lower-case prefixes of the activity types that run user code.
_CODE_ACTIVITY_PREFIXES = ("custom", "dotnet", "databricks", "hdinsight", "datalakeanalytics", "spark", "azureml")


def report_unsupported_activity(context: ActivityContext) -> None:
    activity_type = get_text(context.activity, "type").removesuffix("Activity") or "untyped"
    if activity_type.lower().startswith(_CODE_ACTIVITY_PREFIXES):
        code, message = "opaque-code", f"This {activity_type} activity runs code that is not analysed."
    else:
        code, message = "unresolved-activity", f"The lineage of this {activity_type} activity is unknown."
    context.report_finding(code, message, settings=format_lineage_snippet(context.owner.name, context.name))
