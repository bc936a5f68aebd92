"""Tests of which exceptions end a run, and which become an `internal-error` finding."""

import pytest

from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.model.errors import AdfdocsError, EvaluationError, ParseError
from tests.helpers.factories import build_test_catalog
from tests.helpers.sites import SHOP_RESOURCES


def inject_error(monkeypatch, activity_name, error):
    evaluate_value = ActivityContext.evaluate_value

    def evaluate_or_raise(context, *arguments, **options):
        if context.activity.get("name") == activity_name:
            raise error
        return evaluate_value(context, *arguments, **options)

    monkeypatch.setattr(ActivityContext, "evaluate_value", evaluate_or_raise)


@pytest.mark.parametrize("error", [EvaluationError("invalid"), ParseError("invalid", "text", 0), KeyError("name")])
def test_escaped_error_affects_one_activity(monkeypatch, tmp_path, error):
    inject_error(monkeypatch, "Stage", error)
    catalog = build_test_catalog(tmp_path, SHOP_RESOURCES)
    findings = [finding for finding in catalog.findings if finding.code == "internal-error"]
    assert {finding.uri for finding in findings} == {"adf.shop.pipeline.load.activity.stage"}
    assert any(uri.endswith("dbo.orders.column.order_id") for uri in catalog.resources)


def test_error_in_settings_ends_run(monkeypatch, tmp_path):
    inject_error(monkeypatch, "Stage", AdfdocsError("rows.csv cannot be read."))
    with pytest.raises(AdfdocsError, match=r"rows\.csv"):
        build_test_catalog(tmp_path, SHOP_RESOURCES)
