"""The Stored Procedure activity, on a linked service or a Synapse SQL pool."""

from adfdocs.lineage.activities.sources import get_procedure_arguments
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.sql.execution import can_have_procedure_body, run_procedure
from adfdocs.model.json import get_value


def resolve_stored_procedure(context: ActivityContext) -> None:
    store = context.resolve_connection(dataset_type="AzureSql")
    name = context.evaluate_text(get_value(context.type_properties, "storedProcedureName"))
    # Most calls only write a log and have many arguments, which matter only if the body is among the inputs.
    arguments = {}
    if can_have_procedure_body(context.resolution, name):
        arguments = get_procedure_arguments(context.evaluate_value(context.type_properties))
    run_procedure(context, store, name, arguments)
