"""The Script and Azure Data Explorer Command activities, whose code is inline."""

from adfdocs.languages.expression.values import convert_to_text
from adfdocs.lineage.activities.lookup_output import compute_script_output
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.sql.execution import run_scripts
from adfdocs.model.json import Json, JsonObject, get_objects, get_text, get_value
from adfdocs.model.placeholders import Cause, create_unknown, expand_alternatives, is_placeholder


def resolve_script(context: ActivityContext) -> Json:
    command = get_value(context.type_properties, "command")
    if command is not None:
        run_scripts(
            context,
            context.resolve_connection(dataset_type="AzureDataExplorer"),
            [(context.evaluate_text(command), {})],
        )
        return None
    store = context.resolve_connection(dataset_type="AzureSql")
    scripts = context.evaluate_sql_properties(get_value(context.type_properties, "scripts"))
    blocks = [{"text": scripts}] if is_placeholder(scripts) else get_objects(scripts)
    sql_blocks = [convert_to_text(get_value(block, "text")) for block in blocks]
    parameters_by_block = [_get_block_parameters(block) for block in blocks]
    # Run each alternative of an `if` whose condition is unknown. A block with fewer alternatives repeats its last.
    alternatives_by_block = [expand_alternatives(sql) for sql in sql_blocks]
    for index in range(max(map(len, alternatives_by_block), default=0)):
        selected_blocks = (alternatives[min(index, len(alternatives) - 1)] for alternatives in alternatives_by_block)
        run_scripts(context, store, zip(selected_blocks, parameters_by_block, strict=True))
    all_parameters = {**parameters for parameters in parameters_by_block}
    return compute_script_output(context, store, sql_blocks, all_parameters)


def _get_block_parameters(block: JsonObject) -> JsonObject:
    """Return the parameter values of `block` by name. The value of an output parameter is a placeholder."""
    parameters = {}
    for entry in get_objects(block, "parameters"):
        if name := get_text(entry, "name"):
            is_output = get_text(entry, "direction").lower() == "output"
            parameters[name] = create_unknown(name, Cause.CODE) if is_output else get_value(entry, "value")
    return parameters
