import random
from xml.sax.saxutils import quoteattr

import pytest

from adfdocs.model import limits
from adfdocs.read.code.dacpac import iter_model_statements
from adfdocs.read.decoding import parse_xml
from tests.helpers.factories import build_test_catalog, get_column_edges, make_activity, make_pipeline, make_reference
from tests.helpers.inputs import build_resource, list_finding_locations, read_inputs, write_input_files

FACTORY_FILES = {"pipeline/p.json": build_resource("p")}


def format_element(element_type, name, *children):
    return f'<Element Type="{element_type}" Name="{name}">{"".join(children)}</Element>'


def format_property(name, value):
    return f'<Property Name="{name}" Value={quoteattr(value)} />'


def format_script(name, text):
    return f'<Property Name="{name}"><Value><![CDATA[{text}]]></Value></Property>'


def format_header(text):
    return f'<Annotation Type="SysCommentsObjectAnnotation">{format_property("HeaderContents", text)}</Annotation>'


def format_relationship(name, *targets):
    entries = (target if target.startswith("<") else f'<References Name="{target}" />' for target in targets)
    return f'<Relationship Name="{name}">{"".join(f"<Entry>{entry}</Entry>" for entry in entries)}</Relationship>'


def format_column(name, type_name, *properties, sizes=""):
    specifier = format_element("SqlTypeSpecifier", "", sizes, format_relationship("Type", type_name))
    return format_element("SqlSimpleColumn", name, *properties, format_relationship("TypeSpecifier", specifier))


def format_model(*elements):
    return f'<?xml version="1.0" encoding="utf-8"?><M xmlns="urn:dac"><Model>{"".join(elements)}</Model></M>'


TABLE = format_element(
    "SqlTable",
    "[dbo].[b]",
    format_relationship(
        "Columns",
        format_column("[dbo].[b].[id]", "[int]", format_property("IsIdentity", "True")),
        format_column("[dbo].[b].[a.]]b]", "[nvarchar]", sizes=format_property("Length", "9")),
    ),
)
PROCEDURE = format_element(
    "SqlProcedure",
    "[dbo].[load]",
    format_script("BodyScript", "INSERT dbo.b SELECT name FROM dbo.a"),
    format_header("CREATE PROCEDURE dbo.load AS -- Runs nightly."),
)


def build_package(*elements, name="Sales", **entries):
    metadata = f'<DacType xmlns="urn:dac"><Name>{name}</Name></DacType>'
    return {"model.xml": format_model(*elements), "DacMetadata.xml": metadata, **entries}


def test_model_is_converted_to_statements():
    function_body = format_element(
        "SqlScriptFunctionImplementation",
        "",
        format_script("BodyScript", "RETURN SELECT 1 x"),
        format_header("CREATE FUNCTION dbo.f() RETURNS TABLE AS"),
    )
    model = format_model(
        TABLE,
        format_element(
            "SqlDefaultConstraint",
            "",
            format_script("DefaultExpressionScript", "('-')"),
            format_relationship("ForColumn", "[dbo].[b].[a.]]b]"),
        ),
        format_element("SqlView", "[dbo].[v]", format_script("QueryScript", "SELECT id FROM dbo.b")),
        format_element("SqlSynonym", "[dbo].[s]", format_script("ForObjectScript", "[x].[dbo].[b]")),
        format_element("SqlInlineTableValuedFunction", "[dbo].[f]", format_relationship("FunctionBody", function_body)),
        format_element("SqlLogin", "[etl]", format_property("Password", "hunter2")),
    )
    assert [" ".join(statement.split()) for _, statement in iter_model_statements(parse_xml(model))] == [
        "CREATE TABLE [dbo].[b] ( [id] int IDENTITY(1, 1), [a.]]b] nvarchar(9) DEFAULT ('-') );",
        "CREATE VIEW [dbo].[v] AS SELECT id FROM dbo.b",
        "CREATE SYNONYM [dbo].[s] FOR [x].[dbo].[b];",
        "CREATE FUNCTION dbo.f() RETURNS TABLE AS RETURN SELECT 1 x",
    ]


def test_model_with_random_elements_removed_keeps_other_statements():
    generator = random.Random(7)
    for _ in range(100):
        model = parse_xml(format_model(TABLE, PROCEDURE))
        parent = generator.choice([element for element in model[0][0].iter() if len(element)])
        parent.remove(generator.choice(list(parent)))
        assert dict(iter_model_statements(model))["[dbo].[load]"].endswith("FROM dbo.a")


def test_package_deployed_under_another_name_supplies_lineage(tmp_path):
    write_input_files(tmp_path, {"db/Sales.dacpac": build_package(TABLE, PROCEDURE)})
    service = {"type": "AzureSqlDatabase", "typeProperties": {"server": "h", "database": "prod"}}
    properties = {"linkedServiceName": make_reference("LinkedService", "db")}
    activity = make_activity("run", "SqlServerStoredProcedure", extra_properties=properties, storedProcedureName="load")
    catalog = build_test_catalog(tmp_path, {"linkedService/db": service, "pipeline/p": make_pipeline(activity)})
    assert get_column_edges(catalog) == {("mssql.h.prod.dbo.a:name", "mssql.h.prod.dbo.b:a.]b")}


def test_package_scripts_are_redacted(tmp_path):
    package = build_package(**{"postdeploy.sql": "CREATE LOGIN etl WITH PASSWORD = 'Xk29-plum-77'"})
    sources = read_inputs(tmp_path, FACTORY_FILES | {"x.dacpac": package})
    assert [(code.database, "Xk29" in code.text) for code in sources.code] == [("Sales", False)]
    assert list_finding_locations(sources) == [("inline-secret", "x.dacpac/postdeploy.sql")]


def test_project_names_database_and_overrides_its_package(tmp_path):
    project = """<Project xmlns="urn:msbuild"><PropertyGroup><Name>Sales</Name></PropertyGroup><ItemGroup>
        <ProjectReference><DatabaseSqlCmdVariable>Stage</DatabaseSqlCmdVariable></ProjectReference>
        <SqlCmdVariable Include="Stage"><DefaultValue>staging</DefaultValue></SqlCmdVariable>
        <SqlCmdVariable Include="Mode"><DefaultValue>dev</DefaultValue></SqlCmdVariable></ItemGroup></Project>"""
    files = {"db/x.sqlproj": project.encode("utf-16"), "db/dbo/v.sql": "SELECT '$(Mode)' FROM [$(stage)].dbo.a"}
    files |= {"out/built.dacpac": build_package(TABLE), "master.dacpac": b"", "loose.sql": "SELECT 1"}
    sources = read_inputs(tmp_path, FACTORY_FILES | files)
    assert [(code.database, code.text) for code in sources.code] == [
        ("Sales", "SELECT '$(Mode)' FROM [staging].dbo.a"),
        ("", "SELECT 1"),
    ]
    assert not sources.findings


@pytest.mark.parametrize(
    "package",
    [b"not a zip", {"Origin.xml": ""}, {"model.xml": "<a>"}, {"model.xml": '<!DOCTYPE a [<!ENTITY b "">]><a/>'}],
)
def test_invalid_package_is_reported(tmp_path, package):
    sources = read_inputs(tmp_path, FACTORY_FILES | {"x.dacpac": package})
    assert list_finding_locations(sources) == [("unreadable-file", "x.dacpac")]


def test_nested_packages_share_zip_size_limit(tmp_path, monkeypatch):
    write_input_files(tmp_path, {"x.dacpac": build_package(TABLE, **{"postdeploy.sql": " " * 50_000})})
    data = (tmp_path / "x.dacpac").read_bytes()
    monkeypatch.setattr(limits, "MAX_ZIP_BYTES", 80_000)
    archive = FACTORY_FILES | {"a.dacpac": data, "b.dacpac": data}
    sources = read_inputs(tmp_path, {"all.zip": archive}, inputs=["all.zip"])
    assert list_finding_locations(sources) == [("unreadable-file", "all.zip/b.dacpac")]
