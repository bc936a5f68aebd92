"""Builders of small SSIS packages in the XML format of SQL Server 2012 and later."""

from xml.sax.saxutils import escape, quoteattr


def make_xml_element(tag_name, /, *children, **attributes):
    """Return an XML element as text. The keyword `DTS_Name` becomes the attribute `DTS:Name`."""
    attribute_text = "".join(f" {name.replace('_', ':')}={quoteattr(str(value))}" for name, value in attributes.items())
    return f"<{tag_name}{attribute_text}>{''.join(children)}</{tag_name}>"


def make_xml_document(root_tag, *children, **attributes):
    root = make_xml_element(root_tag, *children, xmlns_DTS="www.microsoft.com/SqlServer/Dts", **attributes)
    return f'<?xml version="1.0"?>\n{root}'


def make_package(*tasks, managers=(), extra_elements=()):
    """Return a package with `tasks`, the connection manager `DW`, `managers` and `extra_elements`."""
    warehouse = make_connection_manager(
        "DW", "Data Source=shop.database.windows.net;Initial Catalog=dw;Provider=SQLNCLI11.1;"
    )
    connections = make_xml_element("DTS:ConnectionManagers", warehouse, *managers)
    return make_xml_document(
        "DTS:Executable", connections, *extra_elements, make_xml_element("DTS:Executables", *tasks), DTS_refId="Package"
    )


def make_connection_manager(name, connection_string, kind="OLEDB", *children, element_factory=make_xml_element):
    """Return a connection manager. Pass `make_xml_document` as `element_factory` for a `.conmgr` file."""
    object_data = make_xml_element(
        "DTS:ObjectData", make_xml_element("DTS:ConnectionManager", DTS_ConnectionString=connection_string)
    )
    attributes = {"DTS_ObjectName": name, "DTS_DTSID": f"{{{name}}}", "DTS_CreationName": kind}
    return element_factory("DTS:ConnectionManager", *children, object_data, **attributes)


def make_property_expression(property_name, expression):
    return make_xml_element("DTS:PropertyExpression", escape(expression), DTS_Name=property_name)


def make_variable(name, value="", expression=None):
    attributes = {"DTS_EvaluateAsExpression": "True", "DTS_Expression": expression} if expression else {}
    saved_value = make_xml_element("DTS:VariableValue", escape(value), DTS_DataType=8)
    declaration = make_xml_element("DTS:Variable", saved_value, DTS_Namespace="User", DTS_ObjectName=name, **attributes)
    return make_xml_element("DTS:Variables", declaration)


def make_task(object_data, *children, **attributes):
    return make_xml_element(
        "DTS:Executable",
        *children,
        make_xml_element("DTS:ObjectData", object_data),
        DTS_ObjectName="Task",
        **attributes,
    )


def make_sql_task(text, *bindings, connection="DW", source_type="DirectInput", **attributes):
    object_data = make_xml_element(
        "SqlTaskData", *bindings, Connection=f"{{{connection}}}", SqlStatementSource=text, SqlStmtSourceType=source_type
    )
    return make_task(object_data, **attributes)


def _make_custom_properties(values):
    """Return `values` as custom properties. A value that contains `#{` is marked as containing column IDs."""
    elements = (
        make_xml_element("property", escape(str(value)), name=name, containsID=str("#{" in str(value)).lower())
        for name, value in values.items()
    )
    return make_xml_element("properties", *elements)


def get_lineage_id(qualified_name):
    """Return the lineage ID of the column `qualified_name`, which has the form `component.column`."""
    return "{}.Columns[{}]".format(*qualified_name.split("."))


def _make_input(component_name, index, columns):
    """Return the input at `index` of the component `component_name`; see `make_component` for `columns`."""
    input_id, input_columns, external_columns = f"{component_name}.in{index}", [], []
    for qualified_name, mapping in columns.items():
        name = qualified_name.split(".")[1]
        attributes = {
            "lineageId": get_lineage_id(qualified_name),
            "refId": get_lineage_id(f"{component_name}{index}.{name}"),
        }
        if isinstance(mapping, str):
            external_id = f"{input_id}.{mapping}"
            external_columns.append(make_xml_element("externalMetadataColumn", refId=external_id, name=mapping))
            column = make_xml_element(
                "inputColumn", **attributes, cachedName=name, externalMetadataColumnId=external_id
            )
        else:
            column = make_xml_element("inputColumn", _make_custom_properties(mapping), **attributes, cachedName=name)
        input_columns.append(column)
    children = (
        make_xml_element("inputColumns", *input_columns),
        make_xml_element("externalMetadataColumns", *external_columns),
    )
    return make_xml_element("input", *children, refId=input_id)


def make_component(
    name, settings=None, *, connection=None, inputs=(), outputs=None, is_synchronous=False, output_properties=None
):
    """Return a data flow component and the paths that lead to it.

    Each item of `inputs` is the name of an upstream component and a dict that maps each of its used columns to an
    external column name or to custom properties. `outputs` maps each new column to its custom properties.
    """
    input_elements, paths = [], []
    for index, (upstream_name, columns) in enumerate(inputs):
        input_elements.append(_make_input(name, index, columns))
        paths.append(make_xml_element("path", startId=f"{upstream_name}.out", endId=f"{name}.in{index}"))
    output_columns = [
        make_xml_element(
            "outputColumn",
            _make_custom_properties(values),
            name=column_name,
            lineageId=get_lineage_id(f"{name}.{column_name}"),
        )
        for column_name, values in (outputs or {}).items()
    ]
    output_attributes = {"refId": f"{name}.out", **({"synchronousInputId": f"{name}.in0"} if is_synchronous else {})}
    output = make_xml_element(
        "output",
        _make_custom_properties(output_properties or {}),
        make_xml_element("outputColumns", *output_columns),
        **output_attributes,
    )
    manager_id = f"Package.ConnectionManagers[{connection}]"
    children = (
        _make_custom_properties(settings or {}),
        make_xml_element(
            "connections", make_xml_element("connection", connectionManagerRefId=manager_id) if connection else ""
        ),
        make_xml_element("inputs", *input_elements),
        make_xml_element("outputs", "" if outputs is None else output),
    )
    return make_xml_element("component", *children, refId=name, name=name), paths


def make_data_flow_task(*components, extra_elements=()):
    """Return a Data Flow task of `components`, which are results of `make_component`."""
    component_elements = make_xml_element("components", *(element for element, _ in components))
    path_elements = make_xml_element("paths", *[*paths for _, paths in components])
    return make_task(make_xml_element("pipeline", component_elements, path_elements), *extra_elements)


def make_source_component(name, *columns, connection="DW", **settings):
    """Return a source component that reads `columns` from the table `s.<name>`."""
    settings = {"OpenRowset": f"[s].[{name}]", "AccessMode": 0, **settings}
    return make_component(name, settings, connection=connection, outputs={column: {} for column in columns})


def make_destination_component(upstream_name, mapping, connection="DW", **settings):
    """Return a destination component that writes the columns in `mapping` to the table `s.z`."""
    settings = {"OpenRowset": "[s].[z]", "AccessMode": 3, **settings}
    return make_component("z", settings, connection=connection, inputs=[(upstream_name, mapping)])
