"""Results in which .NET, Json.NET and XPath differ from the obvious Python equivalent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.expression.evaluator import evaluate_json
from adfdocs.languages.expression.xml_values import convert_to_xml, convert_xml_to_json
from adfdocs.languages.expression.xpath import evaluate_xpath
from adfdocs.model.errors import EvaluationError
from adfdocs.model.placeholders import is_placeholder

TIMESTAMP = "'2024-03-05T08:04:05.1200007Z'"
DOCUMENT = '<p><i k="x"><c>5</c><n>a</n></i> <i><c>20</c><n>b</n></i> <j k="y"><n/></j></p>'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("toUpper('maß')", "MAß"),
        ("indexOf('İx', 'x')", 1),
        ("""intersection(json('{"a":null,"b":null}'), json('{"b":null}'))""", {"b": None}),
        ("dataUri(1)", "data:application/json;charset=utf-8;base64,MQ=="),
        ("string(mul(0.0, -1))", "-0"),
        ("concat(float('1e16'), ' ', float('2.5e17'))", "10000000000000000 2.5E+17"),
        ("concat(float('1e-4'), ' ', float('1e-5'))", "0.0001 1E-05"),
        ("createArray(less('a', 'B'), less('a', 'A'), less('_', '1'), less('é', 'f'))", [True] * 4),
        ("""json('{"sql":"a -- note\r\nFROM t"}').sql""", "a -- note\r\nFROM t"),
        ("json('[1, // it''s one\n2]')", [1, 2]),
        (
            """xml(json('{"r":{"@id":1,"a b":true,"v":[1,null,""]}}'))""",
            '<r id="1"><a_x0020_b>true</a_x0020_b><v>1</v><v /><v></v></r>',
        ),
        (
            """json(xml('<?xml version="1.0"?> <r a="1"> <v>1</v> <v/> <e></e> </r>'))""",
            {"?xml": {"@version": "1.0"}, "r": {"@a": "1", "v": ["1", None], "e": ""}},
        ),
        (f"formatDateTime({TIMESTAMP}, 'ss.FFF ss.fffffff ss.F HHH gg')", "05.12 05.1200007 05.1 08 A.D."),
        ("formatDateTime('2024-03-05T08:04:10Z', 'ss.FFF')", "10"),
        (f"addDays({TIMESTAMP}, 1)", "2024-03-06T08:04:05.1200007Z"),
        (f"startOfHour({TIMESTAMP})", "2024-03-05T08:00:00.0000000Z"),
        ("ticks('0001-01-01T00:00:00.0000017Z')", 17),
        (f"formatDateTime({TIMESTAMP}, 'r')", "Tue, 05 Mar 2024 08:04:05 GMT"),
        (f"formatDateTime({TIMESTAMP}, 'g')", "3/5/2024 8:04 AM"),
        (f"convertFromUtc({TIMESTAMP}, 'W Europe Standard Time', 'HH')", "09"),
        (f"convertFromUtc({TIMESTAMP}, 'UTC-02', 'HH')", "06"),
    ],
)
def test_expression_has_dotnet_result(text, expected):
    assert evaluate_json(f"@{text}", None) == expected


@pytest.mark.parametrize(
    "text",
    [
        """xml(json('{"a":1,"b":2}'))""",
        """json(xml('<r xmlns="urn:a"/>'))""",
        f"json(xml('{'<r>' * 200}{'</r>' * 200}'))",
        f"formatDateTime({TIMESTAMP}, 'ffffffff')",
        f"formatDateTime({TIMESTAMP}, 'yyyy''')",
    ],
    ids=lambda text: text[:50],
)
def test_invalid_or_unsupported_call_is_placeholder(text):
    assert is_placeholder(evaluate_json(f"@{text}", None))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("/p/i[c>10]/n/text()", ["b"]),
        ("/p/i[c = 5.0]/n/text()", ["a"]),
        ("/p/i[n != 'a'][1]/c/text()", ["20"]),
        ("/p/i[last()]/c/text()", ["20"]),
        ("//n/text() | //c/text()", ["5", "a", "20", "b"]),
        ('/*[name()="p"]/*[local-name()="j"]', ['<j k="y"><n /></j>']),
        ("/p/*[@k]/c", ["<c>5</c>"]),
        ("string(/p/*[3]/@k)", "y"),
        ("count(//*//n)", 3),
        ("sum(//c)", 25),
    ],
)
def test_supported_query_selects_nodes_in_document_order(query, expected):
    assert evaluate_xpath(DOCUMENT, query) == expected


@pytest.mark.parametrize(
    "query",
    [
        "/p/i[c>1 and c<9]",
        "/p/i/..",
        "/p/child::i",
        "/p/a:i",
        "/p/node()",
        "/p/i/@k",
        "p/i",
        "sum(//n)",
        "count(//c) + count(//n)",
    ],
)
def test_unsupported_query_raises_error(query):
    with pytest.raises(EvaluationError):
        evaluate_xpath(DOCUMENT, query)


@given(
    st.lists(st.sampled_from(["/", "//", "p", "i", "*", "[", "]", "1", "@k", "=", "'", "|", "text()", "count(", ")"]))
)
def test_any_query_returns_value_or_raises_evaluation_error(tokens):
    try:
        result = evaluate_xpath(DOCUMENT, "/" + "".join(tokens))
    except EvaluationError:
        result = []
    assert isinstance(result, list)


@given(
    st.recursive(
        st.none() | st.text("ab<&'", max_size=3),
        lambda children: st.dictionaries(st.sampled_from("xyz"), children, min_size=1),
    )
)
def test_object_survives_conversion_to_xml_and_back(content):
    assert convert_xml_to_json(convert_to_xml({"r": content})) == {"r": content}
