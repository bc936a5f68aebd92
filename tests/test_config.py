import pytest

from adfdocs.config import load_settings
from adfdocs.model.errors import AdfdocsError


def load_text_settings(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mkdocs.yml").write_text(text, encoding)
    return load_settings(tmp_path / "mkdocs.yml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("plugins", ["\n  - search\n  - adfdocs: {inputs: [é]}", "\n  adfdocs:\n    inputs: é"])
def test_plugin_entry_loads_from_list_or_mapping(tmp_path, plugins, encoding):
    settings = load_text_settings(tmp_path, f"plugins:{plugins}", encoding)
    assert [settings.resolve_path(name) for name in settings.inputs] == [tmp_path / "é"]


def test_yaml_tags_are_ignored_and_never_executed(tmp_path):
    text = f"x: !!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']\ny: !relative\nplugins: [adfdocs: {{inputs: a}}]"
    assert load_text_settings(tmp_path, text).inputs == ["a"]
    assert not (tmp_path / "ran").exists()


def test_inherit_and_env_tags_are_resolved(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBSCRIPTION", "s1")
    (tmp_path / "base.yml").write_text("plugins: {adfdocs: {inputs: [a], subscription: !ENV [NOPE, SUBSCRIPTION, x]}}")
    settings = load_text_settings(tmp_path, "INHERIT: base.yml\nplugins: {adfdocs: {sql: [db]}}")
    assert (settings.inputs, settings.sql, settings.subscription) == (["a"], ["db"], "s1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plugins: [adfdocs: {input: a}]", "no option 'input'. Did you mean 'inputs'"),
        ("plugins: [adfdocs: {connections: {a: {server: b}}}]", "unknown field `server`"),
        ("plugins: [adfdocs: {ignore: [unsued]}]", "Did you mean 'unused'"),
        ("plugins: [adfdocs: 3]", "must be a mapping"),
        ("a: b\n c: [", "line 2: not valid YAML"),
        ("INHERIT: mkdocs.yml", "inherits from itself"),
    ],
)
def test_error_names_file_and_cause(tmp_path, text, message):
    with pytest.raises(AdfdocsError, match=rf"mkdocs\.yml.*{message}"):
        load_text_settings(tmp_path, text)


def test_paths_written_on_windows_work_everywhere(tmp_path):
    text = r"""plugins:
      adfdocs:
        {inputs: a\b, sql: [a\b], arm_parameters: a\b, history: a\b, logo: a\b, templates: a\b,
         control_tables: {t: a\b}, lookups: {p/l: a\b}, factory_names: {a\b: shop}, connections: {c: {host: a\b}}}"""
    settings = load_text_settings(tmp_path, text)
    assert (
        settings.inputs == settings.sql == settings.arm_parameters == [settings.history] == [settings.logo] == ["a/b"]
    )
    assert [settings.templates, *settings.control_tables.values(), *settings.lookups.values()] == ["a/b"] * 3
    assert (settings.factory_names, settings.connections["c"].host) == ({"a/b": "shop"}, "a\\b")


def test_env_tag_resolves_types_as_mkdocs_does(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKERS", "3")
    assert load_text_settings(tmp_path, "plugins: [adfdocs: {workers: !ENV [WORKERS, 1]}]").workers == 3


def test_parameter_dates_and_keys_become_json(tmp_path):
    settings = load_text_settings(tmp_path, "plugins: [adfdocs: {global_parameters: {a: {1: [2024-01-31]}}}]")
    assert settings.global_parameters == {"a": {"1": ["2024-01-31"]}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plugins:\n- adfdocs:\n    sql: a\n    sql: b", "line 4: the key `sql` is repeated"),
        ("plugins: [adfdocs]\nplugins: [search]", "line 2: the key `plugins` is repeated"),
        ("plugins:\n- adfdocs: {sql: a}\n- adfdocs: {inputs: b}", "line 3: the key `adfdocs` is repeated"),
        ("plugins:\n- adfdocs:\n  inputs: a", "line 3: the option `inputs` must be indented"),
        ("plugins:\n- adfdocs:\n    inputs: a\n  exclude: [b]", "line 4: the option `exclude` must be indented"),
        ("plugins:\n  adfdocs:\n    inputs: a\n  lookups: {b: c}", "line 4: the option `lookups` must be indented"),
        ("plugins:\n- adfdocs:\n    inputs: a\nexclude: [b]", "line 4: the option `exclude` must be indented"),
        ("plugins: [adfdocs]\ninputs: [a]", "line 2: the option `inputs` must be indented"),
        ("plugins:\n- adfdocs:\n    connections:\n      dw: {host: <host>}", "line 4: `<host>` is the placeholder"),
        ("plugins:\n- adfdocs:\n    lineage:\n      p/a: {reads: [<URI or dataset>]}", "line 4: `<URI or dataset>`"),
        ("plugins:\n- adfdocs:\n    lineage: {p/a: {reads: ['abfss://raw@<account>.x/']}}", "line 3: `<account>`"),
        ("x: &x {env: <value>}\nplugins: [adfdocs: {global_parameters: *x}]", "line 1: `<value>`"),
    ],
)
@pytest.mark.parametrize("is_inherited", [False, True])
def test_silent_mistake_is_reported_with_line(tmp_path, text, message, is_inherited):
    (tmp_path / "parent.yml").write_text(text)
    with pytest.raises(AdfdocsError, match=rf"{'parent' if is_inherited else 'mkdocs'}\.yml, {message}"):
        load_text_settings(tmp_path, "INHERIT: parent.yml" if is_inherited else text)
    assert load_settings(tmp_path / "mkdocs.yml", is_strict=False).base == str(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "plugins: [adfdocs: {inputs: a, notes: {x: {text: Use <host>.}}, queries: {Q: name = '<value>'}}]",
        "plugins: [adfdocs: {inputs: a, global_parameters: {body: <value>1</value>, tag: <b>}}]",
        "site_description: <database>\nplugins: [adfdocs: {inputs: a}, exclude: {glob: [x]}]",
        "inputs: &shared [a]\nplugins: [adfdocs: {inputs: *shared}]",
        "x: &x {inputs: b}\nplugins: [adfdocs: {<<: *x, inputs: a}]",
        "x: &x [*x]\nplugins: [adfdocs: {inputs: a}]",
    ],
)
def test_free_text_anchors_and_other_plugins_are_accepted(tmp_path, text):
    assert load_text_settings(tmp_path, text).inputs == ["a"]
