import pytest

from adfdocs.analysis.diff.findings import find_new_findings
from adfdocs.model.catalog import Catalog
from adfdocs.model.findings import create_finding


def create_catalog(code, *messages):
    return Catalog({}, [], [create_finding(code, message, uri="adf.shop.pipeline.load") for message in messages])


@pytest.mark.parametrize(
    ("new_message", "is_new"),
    [
        ("It refers to dataset 'orders', which does not exist.", False),
        ("The pipeline's reference to dataset 'Orders' isn't defined.", False),
        ("Dataset `orders` is not defined in `shop/dataset/orders.json`.", False),
        ("It refers to dataset 'customers', which does not exist.", True),
    ],
)
def test_finding_is_identified_by_quoted_names_and_not_by_wording(new_message, is_new):
    old = create_catalog("dangling-reference", "It refers to dataset 'orders', which does not exist.")
    new = create_catalog("dangling-reference", new_message)
    assert find_new_findings(old, new) == (new.findings if is_new else [])


def test_only_the_added_finding_is_new_when_all_messages_are_reworded():
    old = create_catalog("opaque-code", "The body of `dbo.a` was not given.")
    new = create_catalog("opaque-code", "`dbo.b` is not among the inputs.", "`dbo.a` is not among the inputs.")
    assert find_new_findings(old, new) == new.findings[:1]
