import json

from adfdocs.model import limits
from adfdocs.model.findings import create_finding
from adfdocs.publish.exports.findings import FINDING_FORMATTERS


def export_sarif_run(*findings):
    (run,) = json.loads("".join(FINDING_FORMATTERS["sarif"](list(findings))))["runs"]
    return run


def get_fingerprints(*findings):
    return [
        result["partialFingerprints"]["primaryLocationLineHash"] for result in export_sarif_run(*findings)["results"]
    ]


def create_reference_finding(message, uri="adf.shop.pipeline.load", line=1):
    return create_finding("dangling-reference", message, uri=uri, file="pipeline/load.json", line=line)


def test_fingerprint_ignores_wording_and_line():
    original = create_reference_finding("`Copy` uses `orders`, which is missing.")
    reworded = create_reference_finding("There is no dataset `orders` for `Copy`.", line=40)
    assert get_fingerprints(original) == get_fingerprints(reworded)


def test_fingerprint_depends_on_quoted_name_and_resource():
    findings = (
        create_reference_finding("`orders` is missing."),
        create_reference_finding("`people` is missing."),
        create_reference_finding("`orders` is missing.", uri="adf.shop.pipeline.other"),
    )
    assert len({*get_fingerprints(finding) for finding in findings}) == 3


def test_findings_with_equal_identity_have_distinct_fingerprints():
    first, second = get_fingerprints(*(create_reference_finding("`a` is missing.", line=line) for line in (1, 9)))
    assert (first[-2:], second) == (":1", f"{first[:-2]}:2")


def test_rule_has_every_description_that_github_requires():
    run = export_sarif_run(create_reference_finding("`a` is missing."))
    (rule,) = run["tool"]["driver"]["rules"]
    assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
    assert "invocations" not in run


def test_result_limit_keeps_errors_and_reports_omission(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SARIF_RESULT_COUNT", 2)
    run = export_sarif_run(*(create_finding(code, "x") for code in ("unknown-mapping", "call-cycle", "duplicate-name")))
    assert [result["level"] for result in run["results"]] == ["error", "warning"]
    (notification,) = run["invocations"][0]["toolExecutionNotifications"]
    assert "2 most severe of 3" in notification["message"]["text"]
