import pytest

from adfdocs.model import limits
from tests.helpers.factories import (
    build_test_catalog,
    get_edge_pairs,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_copy_activity,
    make_file_reference,
    make_pipeline,
    make_reference,
    make_table_reference,
)

NAME_PARAMETER = "@pipeline().parameters.name"


def create_copy(name=NAME_PARAMETER, activity_name="Load", after=()):
    """Return a Copy activity from the table `name` in the schema src to the same name in stg."""
    return make_copy_activity(
        activity_name, make_table_reference("src", name), make_table_reference("stg", name), depends_on=after
    )


def create_parameterised_pipeline(default="sample", *activities):
    """Return a pipeline of `activities` (by default, one Copy) whose parameter `name` defaults to `default`."""
    return make_pipeline(
        *(activities or [create_copy()]), parameters={"name": {"type": "string", "defaultValue": default}}
    )


def create_call(callee, activity_name="Call", after=(), **arguments):
    return make_activity(
        activity_name, "ExecutePipeline", after, pipeline=make_reference("Pipeline", callee), parameters=arguments
    )


def create_assignment(activity_name, variable, value, after=(), kind="SetVariable"):
    return make_activity(activity_name, kind, after, variableName=variable, value=value)


def create_trigger(callee, **arguments):
    calls = [{"pipelineReference": make_reference("Pipeline", callee), "parameters": arguments}]
    return {"type": "ScheduleTrigger", "pipelines": calls}


def create_for_each(items, *body, activity_name="Each", after=()):
    return make_activity(activity_name, "ForEach", after, items=items, activities=list(body))


def create_if_condition(condition, true_branch, false_branch=()):
    return make_activity(
        "If", "IfCondition", expression=condition, ifTrueActivities=true_branch, ifFalseActivities=list(false_branch)
    )


def create_expected_edges(*names):
    return {(f"src.{name}", f"stg.{name}") for name in names}


def resolve_table_edges(tmp_path, resources, **options):
    catalog = build_test_catalog(tmp_path, resources, **options)
    assert "internal-error" not in get_finding_codes(catalog)
    return get_table_edges(catalog)


WEB_ACTIVITY = make_activity("Ask", "WebActivity", url="https://example.com")
UNKNOWN_EXPRESSION = "@activity('Ask').output.value"
STRING_VARIABLES = {"a": {"type": "String"}, "b": {"type": "String"}}


def test_defaults_apply_only_to_uncalled_pipeline(tmp_path):
    assert resolve_table_edges(tmp_path, {"pipeline/child": create_parameterised_pipeline()}) == create_expected_edges(
        "sample"
    )
    callers = {
        "trigger/daily": create_trigger("CHILD", Name="a"),
        "pipeline/parent": make_pipeline(create_call("child", name="b")),
    }
    assert resolve_table_edges(tmp_path, callers) == create_expected_edges("a", "b")


def test_unknown_argument_does_not_fall_back_to_default(tmp_path):
    resources = {
        "pipeline/child": create_parameterised_pipeline(),
        "pipeline/parent": make_pipeline(WEB_ACTIVITY, create_call("child", name=UNKNOWN_EXPRESSION)),
    }
    assert resolve_table_edges(tmp_path, resources) == create_expected_edges("*")


def test_parameters_setting_provides_external_calls(tmp_path):
    parameter_settings = {"shop/child": [{"name": "a"}, {"name": "b"}]}
    assert resolve_table_edges(
        tmp_path, {"pipeline/child": create_parameterised_pipeline()}, parameters=parameter_settings
    ) == create_expected_edges("a", "b")


def test_qualified_global_parameter_setting_takes_precedence(tmp_path):
    resources = {"pipeline/p": make_pipeline(create_copy("@pipeline().globalParameters.t"))}
    assert resolve_table_edges(
        tmp_path, resources, global_parameters={"shop/T": "a", "t": "b", "other/t": "c"}
    ) == create_expected_edges("a")


def test_configured_global_parameter_is_not_published(tmp_path):
    assert "hunter2" not in repr(build_test_catalog(tmp_path, {}, global_parameters={"key": "hunter2"}))


def test_only_passed_values_eliminate_branch(tmp_path):
    child = create_parameterised_pipeline(
        "a",
        create_if_condition(
            f"@equals({NAME_PARAMETER[1:]}, 'a')", [create_copy("yes", "Yes")], [create_copy("no", "No")]
        ),
    )
    assert resolve_table_edges(tmp_path, {"pipeline/child": child}) == create_expected_edges("yes", "no")
    assert resolve_table_edges(
        tmp_path, {"pipeline/parent": create_parameterised_pipeline("a", create_call("child", name=NAME_PARAMETER))}
    ) == create_expected_edges("yes", "no")
    assert resolve_table_edges(tmp_path, {"trigger/t": create_trigger("parent", name="b")}) == create_expected_edges(
        "no"
    )


def test_loop_item_selects_switch_case(tmp_path):
    cases = [{"value": "a", "activities": [create_copy("@concat(item(), '1')", "One")]}]
    switch = make_activity(
        "Switch", "Switch", on="@item()", cases=cases, defaultActivities=[create_copy("@concat(item(), '2')")]
    )
    assert resolve_table_edges(
        tmp_path, {"pipeline/p": make_pipeline(create_for_each("@createArray('a', 'b')", switch))}
    ) == create_expected_edges("a1", "b2")


def test_variables_from_different_branches_are_not_combined(tmp_path):
    def assign_both_variables(value):
        return [create_assignment(f"A {value}", "a", value), create_assignment(f"B {value}", "b", value)]

    copy_activity = make_copy_activity(
        "Move",
        make_table_reference("src", "@variables('a')"),
        make_table_reference("stg", "@variables('b')"),
        depends_on=["If"],
    )
    resources = {
        "pipeline/p": make_pipeline(
            copy_activity,
            WEB_ACTIVITY,
            create_if_condition(UNKNOWN_EXPRESSION, assign_both_variables("x"), assign_both_variables("y")),
            variables=STRING_VARIABLES,
        )
    }
    assert resolve_table_edges(tmp_path, resources) == create_expected_edges("x", "y")


def test_reader_sees_assignment_that_it_depends_on(tmp_path):
    activities = [create_assignment("X", "a", "x", ["Ask"]), create_assignment("Y", "a", "y", ["Ask"]), WEB_ACTIVITY]
    activities += [
        create_copy("@variables('a')", "First", ["X"]),
        create_copy("@concat(variables('a'), '2')", "Second", ["Y"]),
    ]
    assert resolve_table_edges(
        tmp_path, {"pipeline/p": make_pipeline(*activities, variables=STRING_VARIABLES)}
    ) == create_expected_edges("x", "y2")


def test_loop_counter_is_unknown(tmp_path):
    body = [
        make_copy_activity(
            "Page", make_table_reference("src", "t"), make_file_reference("raw", "", "page_@{variables('a')}.json")
        ),
        create_assignment("Next", "b", "@string(add(int(variables('a')), 1))", ["Page"]),
        create_assignment("Keep", "a", "@variables('b')", ["Next"]),
    ]
    variables = {**STRING_VARIABLES, "a": {"type": "String", "defaultValue": "1"}}
    resources = {"pipeline/p": make_pipeline(make_activity("Until", "Until", activities=body), variables=variables)}
    assert resolve_table_edges(tmp_path, resources) == {("src.t", "raw/page_*.json")}


def test_loop_iterates_over_appended_and_filtered_items(tmp_path):
    append_loop = create_for_each(
        "@createArray('a', 'b', 'c')",
        create_assignment("Add", "all", "@item()", kind="AppendVariable"),
        activity_name="Fill",
    )
    filter_activity = make_activity(
        "Keep", "Filter", ["Fill"], items="@variables('all')", condition="@not(equals(item(), 'b'))"
    )
    loop = create_for_each("@activity('Keep').output.value", create_copy("@item()"), after=["Keep"])
    assert resolve_table_edges(
        tmp_path,
        {"pipeline/p": make_pipeline(append_loop, filter_activity, loop, variables={"all": {"type": "Array"}})},
    ) == create_expected_edges("a", "c")


def test_empty_default_list_yields_unknown_item(tmp_path):
    generic_pipeline = make_pipeline(
        create_for_each(NAME_PARAMETER, create_copy("@item()")),
        parameters={"name": {"type": "array", "defaultValue": []}},
    )
    assert resolve_table_edges(tmp_path, {"pipeline/p": generic_pipeline}) == create_expected_edges("*")


def test_return_value_propagates_to_caller(tmp_path):
    return_values = [{"key": "t", "value": {"type": "Expression", "content": f"@concat({NAME_PARAMETER[1:]}, '2')"}}]
    reader = create_copy("@activity('Call').output.pipelineReturnValue.t", after=["Call"])
    resources = {
        "pipeline/child": create_parameterised_pipeline(
            "x", create_assignment("Return", "pipelineReturnValue", return_values)
        ),
        "pipeline/parent": make_pipeline(create_call("child", name="a"), reader),
    }
    assert resolve_table_edges(tmp_path, resources) == create_expected_edges("a2")


def test_inactive_activities_have_no_lineage_or_calls(tmp_path):
    inactive_loop = create_for_each("@range(0, 1)", create_copy("old"), create_call("child", name="a")) | {
        "state": "Inactive"
    }
    catalog = build_test_catalog(
        tmp_path, {"pipeline/child": create_parameterised_pipeline(), "pipeline/p": make_pipeline(inactive_loop)}
    )
    assert get_table_edges(catalog) == create_expected_edges("sample")
    assert catalog.resources["adf.shop.pipeline.p.activity.load"].inactive
    assert ("pipeline.p", "pipeline.child") not in get_edge_pairs(catalog, "has upstream")


def test_recursive_call_with_growing_argument_terminates(tmp_path):
    catalog = build_test_catalog(
        tmp_path,
        {
            "pipeline/p": create_parameterised_pipeline(
                "a", create_copy(), create_call("p", name=f"@concat({NAME_PARAMETER[1:]}, 'a')")
            )
        },
    )
    assert get_table_edges(catalog) == create_expected_edges("a", "*")
    assert "call-cycle" in get_finding_codes(catalog)


def test_argument_propagates_through_long_call_chain(tmp_path):
    chain = {
        f"pipeline/p{index}": create_parameterised_pipeline("top", create_call(f"p{index + 1}", name=NAME_PARAMETER))
        for index in range(1200)
    }
    assert resolve_table_edges(
        tmp_path, {**chain, "pipeline/p1200": create_parameterised_pipeline()}
    ) == create_expected_edges("top")


@pytest.mark.parametrize("is_argument_used", [True, False])
def test_exponential_call_tree_terminates(tmp_path, monkeypatch, is_argument_used):
    monkeypatch.setattr(limits, "MAX_CONTEXTS_PER_FACTORY", 2000)
    levels = {
        f"pipeline/p{index}": create_parameterised_pipeline(
            "",
            *(
                create_call(f"p{index + 1}", suffix, name=f"@concat({NAME_PARAMETER[1:]}, '{suffix}')")
                for suffix in "lr"
            ),
        )
        for index in range(30)
    }
    catalog = build_test_catalog(
        tmp_path,
        {
            **levels,
            "pipeline/p30": create_parameterised_pipeline("", create_copy(NAME_PARAMETER if is_argument_used else "t")),
        },
    )
    assert get_table_edges(catalog) == create_expected_edges("*" if is_argument_used else "t")
    assert ("limit-reached" in get_finding_codes(catalog)) == is_argument_used


def test_logged_values_do_not_multiply_contexts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONTEXTS_PER_PIPELINE", 5)
    text = f"INSERT INTO etl.log (who, n) VALUES ('@{{{NAME_PARAMETER[1:]}}}', @{{length({NAME_PARAMETER[1:]})}})"
    log_activity = make_activity(
        "Log",
        "Script",
        extra_properties={"linkedServiceName": make_reference("LinkedService", "dw")},
        scripts=[{"text": text}],
    )
    looping_caller = make_pipeline(create_for_each("@range(0, 50)", create_call("log", name="@string(item())")))
    catalog = build_test_catalog(
        tmp_path, {"pipeline/log": create_parameterised_pipeline("", log_activity), "pipeline/p": looping_caller}
    )
    assert ("pipeline.log", "etl.log") in get_edge_pairs(catalog, "defines")
    assert "limit-reached" not in get_finding_codes(catalog)


def test_value_in_dynamic_sql_literal_is_bound(tmp_path):
    text = f"EXEC('INSERT INTO stg.@{{{NAME_PARAMETER[1:]}}} SELECT * FROM src.@{{{NAME_PARAMETER[1:]}}}')"
    sql_activity = make_activity(
        "Run",
        "Script",
        extra_properties={"linkedServiceName": make_reference("LinkedService", "dw")},
        scripts=[{"text": text}],
    )
    assert resolve_table_edges(
        tmp_path, {"pipeline/p": create_parameterised_pipeline("a", sql_activity)}
    ) == create_expected_edges("a")


def test_loop_over_step_limit_yields_one_unknown_item(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS_PER_FACTORY", 100)
    catalog = build_test_catalog(
        tmp_path, {"pipeline/p": make_pipeline(create_for_each("@range(0, 500)", create_copy("t@{item()}")))}
    )
    assert get_table_edges(catalog) == create_expected_edges("t*")
    assert "limit-reached" in get_finding_codes(catalog)


def make_sequential(loop):
    return loop | {"typeProperties": loop["typeProperties"] | {"isSequential": True}}


def test_variable_retains_value_from_earlier_iteration(tmp_path):
    search_loop = create_for_each(
        "@createArray('x', 'y', 'z')",
        create_if_condition("@equals(item(), 'y')", [create_assignment("Keep", "a", "@item()")]),
    )
    variables = {"a": {"type": "String", "defaultValue": "none"}}
    resources = {
        "pipeline/p": make_pipeline(
            make_sequential(search_loop), create_copy("@variables('a')", after=["Each"]), variables=variables
        )
    }
    assert resolve_table_edges(tmp_path, resources) == create_expected_edges("y")


@pytest.mark.parametrize(("configure_loop", "expected"), [(make_sequential, "y"), (dict, "xy")])
def test_any_iteration_may_finish_last_unless_loop_is_sequential(tmp_path, configure_loop, expected):
    loop = configure_loop(create_for_each("@createArray('x', 'y')", create_assignment("Keep", "a", "@item()")))
    resources = {
        "pipeline/p": make_pipeline(loop, create_copy("@variables('a')", after=["Each"]), variables=STRING_VARIABLES)
    }
    assert resolve_table_edges(tmp_path, resources) == create_expected_edges(*expected)


def test_loop_carried_variable_is_unknown_instead_of_default(tmp_path):
    copy_activity = make_copy_activity(
        "Step", make_table_reference("s", "@variables('a')"), make_table_reference("s", "@item()")
    )
    loop = make_sequential(
        create_for_each(
            "@createArray('x', 'y')", copy_activity, create_assignment("Previous", "a", "@item()", ["Step"])
        )
    )
    variables = {"a": {"type": "String", "defaultValue": "first"}}
    assert resolve_table_edges(tmp_path, {"pipeline/p": make_pipeline(loop, variables=variables)}) == {
        ("s.*", "s.x"),
        ("s.*", "s.y"),
    }


@pytest.mark.parametrize("reuse_variable", [True, False])
def test_dead_values_do_not_multiply_environments(tmp_path, reuse_variable):
    activities, variables = [WEB_ACTIVITY], {}
    for index in range(12):
        name = "a" if reuse_variable else f"v{index}"
        variables[name] = {"type": "String"}
        conditional = create_if_condition(
            UNKNOWN_EXPRESSION,
            [create_assignment(f"X{index}", name, f"x{index}")],
            [create_assignment(f"Y{index}", name, f"y{index}")],
        )
        activities.append(conditional | {"name": f"If{index}", "dependsOn": [{"activity": activities[-1]["name"]}]})
        activities.append(create_copy(f"@variables('{name}')", f"Load{index}", [f"If{index}"]))
    expected = create_expected_edges(*(f"{suffix}{index}" for suffix in "xy" for index in range(12)))
    assert resolve_table_edges(tmp_path, {"pipeline/p": make_pipeline(*activities, variables=variables)}) == expected


@pytest.mark.parametrize("in_loop", [True, False])
def test_item_is_not_appended_once_per_environment(tmp_path, in_loop):
    conditional = create_if_condition(
        UNKNOWN_EXPRESSION, [create_assignment("X", "a", "x")], [create_assignment("Y", "a", "y")]
    )
    append_activity = create_assignment("Add", "all", "t", [] if in_loop else ["If"], "AppendVariable")
    append_activity = create_for_each("@range(0, 1)", append_activity, after=["If"]) if in_loop else append_activity
    copy_activity = create_copy("@concat(variables('a'), join(variables('all'), '_'))", after=[append_activity["name"]])
    variables = {**STRING_VARIABLES, "all": {"type": "Array"}}
    actual_edges = resolve_table_edges(
        tmp_path,
        {"pipeline/p": make_pipeline(WEB_ACTIVITY, conditional, append_activity, copy_activity, variables=variables)},
    )
    assert actual_edges == (create_expected_edges("x*", "y*") if in_loop else create_expected_edges("xt", "yt"))


def test_return_value_propagates_to_second_caller(tmp_path):
    return_values = [{"key": "t", "value": {"type": "String", "content": "given"}}]
    reader = create_copy("@activity('Call').output.pipelineReturnValue.t", after=["Call"])
    resources = {
        "pipeline/child": make_pipeline(create_assignment("Return", "pipelineReturnValue", return_values)),
        "pipeline/parent": make_pipeline(create_call("child", "Early"), create_call("child", after=["Early"]), reader),
    }
    assert resolve_table_edges(tmp_path, resources) == create_expected_edges("given")


@pytest.mark.parametrize("function_name", ["first", "last"])
def test_first_and_last_items_of_undecided_filter_are_unknown(tmp_path, function_name):
    filter_activity = make_activity(
        "Keep", "Filter", items="@createArray('a', 'b')", condition=f"@equals(item(), {UNKNOWN_EXPRESSION[1:]})"
    )
    copy_activity = create_copy(f"@{function_name}(activity('Keep').output.value)", after=["Keep"])
    assert resolve_table_edges(
        tmp_path, {"pipeline/p": make_pipeline(WEB_ACTIVITY, filter_activity, copy_activity)}
    ) == create_expected_edges("*")


@pytest.mark.parametrize("procedure", ["[sys].[sp_executesql]", "@concat('sp_', 'executesql')"])
def test_system_procedure_arguments_are_bound(tmp_path, procedure):
    text = f"INSERT INTO stg.@{{{NAME_PARAMETER[1:]}}} SELECT * FROM src.@{{{NAME_PARAMETER[1:]}}}"
    sql_activity = make_activity(
        "Run",
        "SqlServerStoredProcedure",
        extra_properties={"linkedServiceName": make_reference("LinkedService", "dw")},
        storedProcedureName=procedure,
        storedProcedureParameters={"stmt": {"value": text, "type": "String"}},
    )
    assert resolve_table_edges(
        tmp_path, {"pipeline/p": create_parameterised_pipeline("a", sql_activity)}
    ) == create_expected_edges("a")


def test_loops_that_reuse_variable_do_not_multiply_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS_PER_FACTORY", 100)

    def create_loop(activity_name, after=()):
        body = (
            create_assignment(f"Set {activity_name}", "a", f"{activity_name}@{{item()}}"),
            create_copy("@variables('a')", f"Load {activity_name}"),
        )
        return create_for_each("@range(0, 20)", *body, activity_name=activity_name, after=after)

    resources = {"pipeline/p": make_pipeline(create_loop("x"), create_loop("y", ["x"]), variables=STRING_VARIABLES)}
    assert resolve_table_edges(tmp_path, resources) == create_expected_edges(
        *(f"{suffix}{index}" for suffix in "xy" for index in range(20))
    )


def test_reassignment_in_one_branch_discards_appended_items(tmp_path):
    append_activity = create_assignment("Add", "all", "old", kind="AppendVariable")
    reset_conditional = create_if_condition(
        UNKNOWN_EXPRESSION, [create_assignment("Reset", "all", "@createArray('new')")]
    ) | {"dependsOn": [{"activity": "Add"}]}
    copy_activity = create_copy("@join(variables('all'), '_')", after=["If"])
    resources = {
        "pipeline/p": make_pipeline(
            WEB_ACTIVITY, append_activity, reset_conditional, copy_activity, variables={"all": {"type": "Array"}}
        )
    }
    assert resolve_table_edges(tmp_path, resources) == create_expected_edges("old", "new")


def test_arguments_of_script_defined_procedure_are_bound(tmp_path):
    service = {"linkedServiceName": make_reference("LinkedService", "dw")}
    text = "CREATE PROCEDURE dbo.Move @t sysname AS EXEC('INSERT INTO stg.' + @t + ' SELECT * FROM src.' + @t)"
    create_script = make_activity("Create", "Script", extra_properties=service, scripts=[{"text": text}])
    arguments = {"storedProcedureName": "dbo.Move", "storedProcedureParameters": {"t": {"value": NAME_PARAMETER}}}
    sql_activity = make_activity("Run", "SqlServerStoredProcedure", extra_properties=service, **arguments)
    assert resolve_table_edges(
        tmp_path,
        {
            "pipeline/setup": make_pipeline(create_script),
            "pipeline/p": create_parameterised_pipeline("a", sql_activity),
        },
    ) == create_expected_edges("a")
