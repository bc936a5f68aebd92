"""A value under a neutral name is masked when an assignment, an argument or a fallback makes it a credential."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.model.definitions import MASK, MASK_PLACEHOLDER
from adfdocs.read.redaction.text import mask_value, redact_text
from adfdocs.read.redaction.variables import find_credential_variables, find_variable_values
from tests.helpers.factories import make_activity
from tests.helpers.inputs import (
    PIPELINE,
    build_arm_export,
    build_arm_resource,
    build_resource,
    get_definition_properties,
    list_finding_locations,
    read_inputs,
)
from tests.read.redaction.test_computed_values import redact_code

PASSWORD = "quietmeadow"

# § marks the position of the credential, and ¶ a line break.
ASSIGNMENTS = r'''
u, p = "loader", "§"
p, u = "§", "loader"  # login, for now
(u, p, t) = (¶    "loader",¶    "§",¶    "orders",¶)
[u, p] = ["loader", "§"]
val (u, p) = ("loader", "§")
p = q = "§"
q = p = "§"
password = q = "§"
pair = u, p = "loader", "§"
pair = ("loader", "§")¶u, p = pair
pair = ["loader", "§"]¶p = pair[1]
a, b = "loader", "§"¶u, p = a, b
t = "orders"; u, p = "loader", "§"
x = "§"¶connect(¶    user=u, password=x¶)
x = "§"¶connect(  # ERP¶    host, password = x¶)
connect(¶    user=u, password="§",  # ERP¶)
sql("""SELECT¶    a, pwd = '§', b FROM s""")
'''.strip().splitlines()
# § marks the position of the expression that reads the argument.
USES = r"""
connect("DRIVER=x;UID=a;PWD=" + §)
connect("DRIVER=x;PWD=" + § + ";UID=" + user)
connect("DRIVER=x;PWD={" + § + "};UID=a")
connect("DRIVER=x;PWD=" + str(§).strip())
c = ("DRIVER=x;PWD="¶    + §)
c += "PWD=" + §
c = "".join(["DRIVER=x;PWD=", §, ";"])
connect(f"DRIVER=x;UID={user};PWD={§}")
connect(f"DRIVER=x;PWD={{{§}}};UID={user}")
connect("DRIVER=x;PWD={};UID={}".format(§, user))
connect("DRIVER=x;UID={1};PWD={0}".format(§, user))
connect("DRIVER=x;PWD={p};UID={u}".format(¶    u=user,¶    p=§,¶))
connect("DRIVER=x;PWD=%s;UID=%s" % (§, user))
connect("DRIVER=x;PWD=%(p)s;UID=%(u)s" % {"u": user, "p": §})
url = f"postgresql://{user}:{quote_plus(§)}@h/db"
spark.read.option("user", user).option("password", §)
u, p = user, §¶connect(user=u, password=p)
user, password = user, §
ftp.login(user, §)
def open_database(a, b):¶    return connect(f"UID={a};PWD={b}")¶open_database(user, §)
""".strip().splitlines()
NAMED_ARGUMENTS = {"first": "loader", "second": PASSWORD}
TYPED_ARGUMENTS = {name: {"value": value, "type": "string"} for name, value in NAMED_ARGUMENTS.items()}
# The activity type, its properties, the code that sets `user`, and the expression that reads the password.
CALLERS = [
    (
        "DatabricksNotebook",
        {"notebookPath": "/jobs/n", "baseParameters": NAMED_ARGUMENTS},
        'user = dbutils.widgets.get("first")',
        'dbutils.widgets.get("second")',
    ),
    (
        "SynapseNotebook",
        {"notebook": {"referenceName": "n"}, "parameters": TYPED_ARGUMENTS},
        'first = second = ""\nuser = first',
        "second",
    ),
    (
        "DatabricksSparkPython",
        {"pythonFile": "dbfs:/jobs/n.py", "parameters": ["loader", PASSWORD]},
        "user = sys.argv[1]",
        "sys.argv[2]",
    ),
    ("HDInsightSpark", {"entryFilePath": "n.py", "arguments": ["loader", PASSWORD]}, "user, x = sys.argv[1:]", "x"),
    (
        "DatabricksSparkPython",
        {"pythonFile": "dbfs:/jobs/n.py", "parameters": ["--first", "loader", f"--second-value={PASSWORD}"]},
        "args = parser.parse_args()\nuser = args.first",
        "args.second_value",
    ),
]


@pytest.mark.parametrize("template", ASSIGNMENTS)
def test_only_the_assigned_credential_is_masked(template):
    template = template.replace("¶", "\n") + '\nspark.read.option("user", u).option("password", p)'
    assert redact_code(template.replace("§", PASSWORD), "notebook") == template.replace("§", MASK_PLACEHOLDER)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(("activity_type", "properties", "setup", "expression"), CALLERS)
def test_only_the_argument_used_as_credential_is_masked(tmp_path, activity_type, properties, setup, expression, use):
    source = f"# Databricks notebook source\n{setup}\n{use}\n".replace("¶", "\n").replace("§", expression)
    pipeline = {"activities": [make_activity("Run", activity_type, **properties)]}
    sources = read_inputs(tmp_path, {"pipeline/p.json": build_resource("p", pipeline), "n.py": source})
    assert get_definition_properties(sources, "p") == json.loads(json.dumps(pipeline).replace(PASSWORD, MASK))


def test_argument_of_fabric_notebook_is_masked(tmp_path):
    activity = make_activity("Run", "TridentNotebook", notebookId="id-1", parameters=TYPED_ARGUMENTS)
    files = {
        "p.DataPipeline/pipeline-content.json": {"properties": {"activities": [activity]}},
        "n.Notebook/.platform": {"metadata": {"type": "Notebook", "displayName": "n"}, "config": {"logicalId": "id-1"}},
        "n.Notebook/notebook-content.py": '# Fabric notebook source\nsecond = ""\nconnect("UID=a;PWD=" + second)\n',
    }
    assert read_inputs(tmp_path, files).masked_values.values == {PASSWORD}


def test_keyword_after_credential_name_is_not_a_credential():
    assert find_credential_variables('parser.add_argument("--client_secret", action="store")', is_sql=False) == set()


def test_widget_that_names_a_secret_is_not_a_credential():
    source = 'secret = dbutils.widgets.get("entry")\nx = dbutils.secrets.get("scope", secret)'
    assert find_credential_variables(source, is_sql=False) == set()


@pytest.mark.parametrize(
    ("variables", "expression", "expected_values"),
    [
        ({"apiKey": PASSWORD}, "variables('apiKey')", {PASSWORD}),
        ({"a": PASSWORD, "dbPassword": "[variables('a')]"}, "variables('dbPassword')", {PASSWORD}),
        ({"db": {"password": PASSWORD}}, "variables('db').password", {PASSWORD}),
        ({"password": {"prod": PASSWORD}}, "variables('password')['prod']", {PASSWORD}),
        ({"credentials": {"account": "acmelake"}}, "variables('credentials').account", set()),
        ({"passwordSecret": "erp-password"}, "variables('passwordSecret')", set()),
        ({"rotateSecret": "True"}, "variables('rotateSecret')", set()),
        ({"password": "[concat('Aa!', uniqueString('a'))]"}, "variables('password')", set()),
        ({"partitionKey": "region"}, "variables('partitionKey')", set()),
    ],
)
def test_arm_variable_is_masked_by_its_name(tmp_path, variables, expression, expected_values):
    body = PIPELINE | {"description": f"[concat('x ', {expression})]"}
    template = build_arm_export("shop", build_arm_resource("pipelines", "load", body))
    template["variables"] = template.get("variables", {}) | variables
    sources = read_inputs(tmp_path, {"t.json": template})
    assert sources.masked_values.values == expected_values
    assert (get_definition_properties(sources, "load")["description"] == f"x {MASK}") == bool(expected_values)
    assert (("inline-secret", "t.json") in list_finding_locations(sources)) == bool(expected_values)


@pytest.mark.parametrize(
    "template",
    [
        "@coalesce(pipeline().parameters.password, '§')",
        "@if(empty(pipeline().parameters.password), '§', pipeline().parameters.password)",
        "@if(equals(item().env, 'production'), variables('dbPassword'), '§')",
        "run @{coalesce(item()?['pwd'], if(equals(item().env, 'production'), '§', null))} for orders",
        "@concat('orders', coalesce(string(dataset().password), '§'), 'europe')",
    ],
)
def test_fallback_of_credential_is_masked(template):
    result = mask_value(template.replace("§", PASSWORD))
    assert (result.text, len(result.secret_offsets)) == (template.replace("§", MASK), 1)


def test_parameter_that_is_a_fallback_of_credential_is_masked(tmp_path):
    activity = make_activity("Run", "Custom", command="@coalesce(variables('password'), pipeline().parameters.other)")
    pipeline = {"activities": [activity], "parameters": {"other": {"type": "string", "defaultValue": PASSWORD}}}
    assert read_inputs(tmp_path, {"pipeline/p.json": build_resource("p", pipeline)}).masked_values.values == {PASSWORD}


@pytest.mark.parametrize(
    "text",
    [
        "@if(empty(pipeline().parameters.password), 'anonymous', 'windows')",
        "@coalesce(pipeline().parameters.passwordSecret, 'erp-password')",
        "@coalesce(item().AccountKey, 'Unknown')",
        "@coalesce(pipeline().parameters.table, 'orders')",
        "Credentials: staging / production",
        "Login: username / password",
        "Credentials: reader / writer roles are separate",
    ],
)
def test_other_alternatives_are_not_masked(text):
    assert mask_value(text).text == text


@pytest.mark.parametrize("template", ["creds: etl / §", "Log in as scott / §. Then run it.", "(login for ERP: a1 / §)"])
def test_word_after_user_name_is_masked_but_not_reported(template):
    assert redact_text(template.replace("§", PASSWORD)) == template.replace("§", MASK)
    assert mask_value(template.replace("§", PASSWORD)).secret_offsets == []


@given(st.lists(st.sampled_from([*"()[]{},'\"\n\\ =%+", "p", "p[1]", "pwd=", '"literal"', ".format(", "%s", "if("])))
def test_spans_are_within_any_text(fragments):
    text = "".join(fragments)
    spans = find_variable_values(text, find_credential_variables(text, is_sql=False) | {"p"})
    assert all(0 <= span.start < span.end <= len(text) for span in spans)
