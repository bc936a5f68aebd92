import time
from unittest.mock import Mock

import pytest

from adfdocs.config import Settings
from adfdocs.loading.catalog import load_catalog
from adfdocs.model.definitions import DefinitionKind
from adfdocs.model.errors import AdfdocsError
from adfdocs.read.azure import authentication, rate_limiter
from adfdocs.read.azure.client import RequestError, ResourceManagerClient
from adfdocs.read.azure.crawl import CrawlScope, crawl_factories
from adfdocs.read.azure.rate_limiter import RATE_LIMITS, RateLimit, RateLimiter
from adfdocs.support.tls import CA_BUNDLE_VARIABLES
from tests.helpers.azure import CLIENT_SECRET, SUBSCRIPTION, TRUNCATED_RESPONSE, MockAzure, create_error_response
from tests.helpers.factories import make_pipeline

OTHER_SUBSCRIPTION = "aaaaaaaa-2222-3333-4444-555555555555"
FIVE_PIPELINES = {f"pipeline/p{number}": make_pipeline() for number in range(5)}


def run_live_crawl(*inputs, **settings):
    return crawl_factories(list(inputs or ["azure://"]), Settings(**settings)).factories


def crawl_factory_names(*inputs, **settings):
    return [factory.name for factory in run_live_crawl(*inputs, **settings)]


def get_crawl_error(*inputs, **settings):
    with pytest.raises(AdfdocsError) as exc_info:
        run_live_crawl(*inputs, **settings)
    return str(exc_info.value)


def test_crawl_reads_every_page_with_one_token_and_only_get_requests(azure, publish_factory):
    live_factory = publish_factory(FIVE_PIPELINES)
    [factory] = run_live_crawl()
    assert [item.name for item in factory.list_definitions(DefinitionKind.PIPELINE)] == ["p0", "p1", "p2", "p3", "p4"]
    assert (factory.uri, factory.native_id) == (f"adf.{SUBSCRIPTION}.shop", live_factory.resource_id)
    assert {method for method, _ in azure.requests} == {"GET"}
    assert azure.requested_scopes == ["https://management.azure.com/.default"]


def test_input_selects_tenant_subscription_group_or_factory(azure):
    azure.add_factory("a", resource_group="one")
    azure.add_factory("b", resource_group="Two(2)")
    azure.add_factory("c", resource_group="Two(2)")
    other_factory = azure.add_factory("d", OTHER_SUBSCRIPTION)
    assert crawl_factory_names() == ["a", "b", "c", "d"]
    assert crawl_factory_names(f"azure://{SUBSCRIPTION}/") == ["a", "b", "c"]
    assert crawl_factory_names(f"azure://{SUBSCRIPTION}/two(2)") == ["b", "c"]
    assert crawl_factory_names(
        f"AZURE://{SUBSCRIPTION}/one/A", f"azure://{SUBSCRIPTION}/one", f"azure:/{other_factory.resource_id}"
    ) == ["a", "d"]


def test_factory_input_needs_no_list_permission(azure):
    azure.add_factory("a")
    azure.inject_failure(r"/factories\?|^/subscriptions\?", create_error_response(403))
    assert crawl_factory_names(f"azure://{SUBSCRIPTION}/data/a") == ["a"]


@pytest.mark.parametrize("uri", ["azure://Production", f"azure://{SUBSCRIPTION}/../x", "folder", "azure://x?sig=1"])
def test_malformed_input_error_omits_query_string(uri):
    with pytest.raises(AdfdocsError, match="must be a subscription id") as exc_info:
        CrawlScope.from_uri(uri)
    assert "sig" not in str(exc_info.value)


def test_global_parameters_merge_factory_property_and_collection(azure):
    live_factory = azure.add_factory("shop")
    live_factory.properties = {"globalParameters": {"old": {"type": "int", "value": 1}, "both": {"value": "stale"}}}
    live_factory.add_resource("globalParameter", "default", {"both": {"type": "string", "value": "fresh"}})
    assert run_live_crawl()[0].global_parameters == {"old": 1, "both": "fresh"}
    azure.inject_failure("globalParameters", create_error_response(404))
    assert run_live_crawl()[0].global_parameters == {"old": 1, "both": "stale"}


def test_change_data_capture_is_reported_live_and_from_snapshot(azure, publish_factory, run_crawl, tmp_path):
    publish_factory(FIVE_PIPELINES).add_resource("adfcdc", "feed", {"sourceConnectionsInfo": []})
    run_crawl(tmp_path / "out", "azure://")
    for source in ("azure://", str(tmp_path / "out")):
        findings = load_catalog(Settings(inputs=[source])).findings
        assert [(finding.uri, finding.message) for finding in findings if finding.code == "unresolved-activity"] == [
            (
                f"adf.{SUBSCRIPTION}.shop",
                "The change data capture resource feed is not supported, so its lineage is not shown.",
            )
        ]


def test_cloud_without_change_data_capture_is_crawled(azure):
    azure.add_factory("shop")
    azure.inject_failure("adfcdcs", create_error_response(404))
    assert crawl_factory_names() == ["shop"]


def test_credential_has_process_timeout_of_one_minute(azure, monkeypatch):
    credential_factory = Mock(wraps=authentication.DefaultAzureCredential)
    monkeypatch.setattr(authentication, "DefaultAzureCredential", credential_factory)
    azure.add_factory("shop")
    run_live_crawl()
    assert credential_factory.call_args.kwargs["process_timeout"] == 60


def test_excluded_factory_is_not_fetched(azure):
    for name in ("shop", "shop-dev", "hr"):
        azure.add_factory(name)
    assert crawl_factory_names(include=["shop*"], exclude=["*-dev"]) == ["shop"]
    assert not [target for _, target in azure.requests if "shop-dev" in target or "/hr/" in target]


@pytest.mark.parametrize(("workers", "expected"), [(1, 1), (4, 4)])
def test_workers_limits_concurrent_requests(azure, workers, expected):
    azure.add_factory("shop")
    azure.delay = 0.03 * workers
    run_live_crawl(workers=workers)
    assert azure.peak_concurrency == expected


@pytest.mark.parametrize(
    "response",
    [
        TRUNCATED_RESPONSE,
        create_error_response(500),
        create_error_response(503, Retry_After="0"),
        create_error_response(408),
        create_error_response(429),
        create_error_response(429, Retry_After="0.01"),
        create_error_response(429, Retry_After="Wed, 21 Oct 2015 07:28:00 GMT"),
        create_error_response(429, Retry_After="soon"),
        create_error_response(401, "ExpiredAuthenticationToken"),
        (200, b"<html>Gateway</html>", {}),
    ],
)
def test_crawl_retries_transient_error(azure, publish_factory, response):
    publish_factory(FIVE_PIPELINES)
    azure.inject_failure("pipelines.*skiptoken=2", response, count=2)
    assert len(run_live_crawl()[0].list_definitions(DefinitionKind.PIPELINE)) == 5


@pytest.mark.parametrize(
    "response",
    [
        TRUNCATED_RESPONSE,
        *map(create_error_response, (400, 401, 403, 404, 429, 500)),
        create_error_response(409, "MissingSubscriptionRegistration"),
        create_error_response(429, Retry_After="3600"),
        (200, {"error": "?"}, {}),
    ],
)
def test_partial_listing_error_names_factory_and_role(azure, publish_factory, response):
    publish_factory(FIVE_PIPELINES)
    azure.inject_failure("pipelines.*skiptoken=2", response)
    message = get_crawl_error()
    assert "the pipelines of the factory shop" in message
    assert "Reader role" in message
    assert {method for method, _ in azure.requests} == {"GET"}


def test_crawl_fails_on_pagination_cycle(azure):
    live_factory = azure.add_factory("shop")
    azure.inject_failure(
        "pipelines", (200, {"value": [], "nextLink": f"{azure.url}{live_factory.resource_id}/pipelines?again"}, {})
    )
    assert "cycle" in get_crawl_error()


def test_crawl_honours_repeated_retry_after(azure):
    azure.add_factory("shop")
    azure.inject_failure("triggers", create_error_response(429, Retry_After="0.05"), count=8)
    start_time = time.monotonic()
    assert crawl_factory_names() == ["shop"]
    assert time.monotonic() - start_time >= 0.4


def test_rejected_token_is_renewed_once_for_all_threads(azure):
    azure.add_factory("shop")

    def revoke_first_token(stage, done=0, total=0):
        if stage == "Finding factories":
            azure.valid_tokens.discard("loopback-token-1")

    assert len(crawl_factories(["azure://"], Settings(), revoke_first_token).factories) == 1
    assert len(azure.requested_scopes) == 2


def test_crawl_skips_unregistered_subscription_without_registering_it(azure):
    azure.add_factory("shop")
    azure.add_factory("none", OTHER_SUBSCRIPTION)
    azure.inject_failure(OTHER_SUBSCRIPTION, create_error_response(409, "MissingSubscriptionRegistration"))
    assert crawl_factory_names() == ["shop"]
    assert {method for method, _ in azure.requests} == {"GET"}


@pytest.mark.parametrize("mechanism", ["nextLink", "redirect"])
def test_token_is_not_sent_to_another_origin(azure, monkeypatch, tmp_path, mechanism):
    azure.add_factory("shop")
    with MockAzure() as other_server:
        (tmp_path / "both.pem").write_bytes(
            azure.certificate_file.read_bytes() + other_server.certificate_file.read_bytes()
        )
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "both.pem"))
        link = f"{other_server.url}/subscriptions"
        if mechanism == "nextLink":
            response, expected = (200, {"value": [], "nextLink": link}, {}), "not followed"
        else:
            response, expected = create_error_response(307, Location=link), "307"
        azure.inject_failure("datasets", response)
        assert expected in get_crawl_error()
        assert other_server.requests == []


def test_client_blocks_write_request(azure):
    live_factory = azure.add_factory("shop")
    with ResourceManagerClient("public", 1, print) as client, pytest.raises(RequestError, match="not a read"):
        list(client.iter_query_pages(f"{live_factory.resource_id}/pipelines/load/createRun", {}))
    assert azure.requests == []


def test_netrc_entry_does_not_replace_token(azure, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    azure.add_factory("shop")
    assert crawl_factory_names() == ["shop"]


@pytest.mark.parametrize(
    ("cloud", "endpoint", "scope", "authority"),
    [
        ("usgov", "management.usgovcloudapi.net", "management.core.usgovcloudapi.net", "login.microsoftonline.us"),
        ("china", "management.chinacloudapi.cn", "management.chinacloudapi.cn", "login.chinacloudapi.cn"),
    ],
)
def test_sovereign_cloud_has_its_own_endpoint_scope_and_authority(
    azure, monkeypatch, cloud, endpoint, scope, authority
):
    azure.add_factory("shop")
    run_live_crawl(cloud=cloud)
    assert azure.requested_scopes == [f"https://{scope}/.default"]
    monkeypatch.delenv(authentication.ENDPOINT_VARIABLE)
    monkeypatch.delenv("AZURE_AUTHORITY_HOST")
    assert authentication.resolve_cloud(cloud)[::2] == (f"https://{endpoint}", authority)


def test_authentication_error_includes_reason_and_omits_secret(azure, monkeypatch):
    monkeypatch.setenv("AZURE_CLIENT_SECRET", f"wrong-{CLIENT_SECRET}")
    message = get_crawl_error()
    assert "az login" in message
    assert "AADSTS7000215" in message
    assert CLIENT_SECRET not in message


@pytest.mark.parametrize("variable", CA_BUNDLE_VARIABLES)
def test_sign_in_and_crawl_trust_bundle_with_non_critical_constraints(azure, monkeypatch, variable):
    for name in CA_BUNDLE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, str(azure.certificate_file))
    azure.add_factory("shop")
    assert crawl_factory_names() == ["shop"]


@pytest.mark.parametrize("url_variable", ["AZURE_AUTHORITY_HOST", "ADFDOCS_ARM_ENDPOINT"])
def test_untrusted_certificate_error_includes_reason_and_current_bundle(azure, monkeypatch, url_variable):
    with MockAzure() as untrusted_server:
        monkeypatch.setenv(url_variable, untrusted_server.url)
        message = get_crawl_error()
    assert "TLS certificate of 127.0.0.1: unable to get local issuer certificate" in message
    assert str(azure.certificate_file) in message
    assert not [hint for hint in ("set REQUESTS_CA_BUNDLE", "az login", "Reader role") if hint in message]
    assert (untrusted_server.requests, untrusted_server.requested_scopes) == ([], [])


def test_crawl_fails_when_no_factory_is_found(azure):
    assert "No factory was found" in get_crawl_error()
    assert f"subscription {OTHER_SUBSCRIPTION}: Azure returned HTTP 404 SubscriptionNotFound" in get_crawl_error(
        f"azure://{OTHER_SUBSCRIPTION}"
    )


def reserve_requests(monkeypatch, limits, count):
    monkeypatch.setattr(rate_limiter.time, "monotonic", lambda: 10_000.0)
    limiter = RateLimiter(limits)
    return [limiter.reserve_request() for _ in range(count)]


def test_rate_limiter_allows_burst_then_refill_rate(monkeypatch):
    assert reserve_requests(monkeypatch, (RateLimit(3, 2),), 6) == [0, 0, 0, 0.5, 1, 1.5]


def test_rate_limits_are_within_published_limits(monkeypatch):
    assert sum(delay < 3600 for delay in reserve_requests(monkeypatch, RATE_LIMITS["GET"], 14_000)) <= 12_500
    assert sum(delay < 10 for delay in reserve_requests(monkeypatch, RATE_LIMITS["GET"], 1_000)) <= 250 + 25 * 10
    assert sum(delay < 60 for delay in reserve_requests(monkeypatch, RATE_LIMITS["POST"], 2_000)) <= 1_000


def test_rate_limiter_pause_delays_every_request():
    limiter = RateLimiter(RATE_LIMITS["GET"])
    limiter.pause_requests(30)
    assert min(limiter.reserve_request(), limiter.reserve_request()) > 20
