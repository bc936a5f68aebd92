"""The HDInsight Hive activity. Its script is among the inputs or, in version 1, inline; `defines` sets variables."""

from adfdocs.languages.effects import Effects
from adfdocs.lineage.activities.code_index import CodeMatch, find_code_file, record_code_effects
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.sql.execution import open_sql_interpreter
from adfdocs.model.definitions import CodeFile
from adfdocs.model.json import get_object, get_value


def resolve_hive_script(context: ActivityContext) -> None:
    type_properties = context.type_properties
    code_match: CodeMatch | None
    if inline_script := context.evaluate_text(get_value(type_properties, "script") or ""):
        code_match = CodeMatch(CodeFile("hive", context.name, context.owner.file or "", inline_script), False)
    else:
        script_path = context.evaluate_text(get_value(type_properties, "scriptPath") or "")
        code_match = find_code_file(context, "hive", "Hive script", script_path)
    if code_match is None:
        return
    interpreter = open_sql_interpreter(context, context.resolve_connection(dataset_type="Hive"), "hive")
    interpreter.frame.file = None if inline_script else code_match.code_file.file
    defines = get_object(type_properties, "defines") or get_object(type_properties, "extendedProperties")
    variables = {name: context.evaluate_text(value) for name, value in defines.items()}
    interpreter.run_script(code_match.code_file.text, variables)
    record_code_effects(context, code_match, Effects(), [interpreter])
