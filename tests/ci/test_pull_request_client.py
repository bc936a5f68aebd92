import pytest

from adfdocs.ci import pull_request_client
from adfdocs.ci.pull_request_client import COMMENT_MARKER, upsert_comment
from adfdocs.model.errors import AdfdocsError
from adfdocs.support.tls import CA_BUNDLE_VARIABLES
from tests.helpers.certificates import CertificateAuthority
from tests.helpers.hosts import DISCONNECT, TOKEN, MockAzureDevOps, MockGitHub, run_mock_host


@pytest.fixture
def proxy_authority(tmp_path):
    return CertificateAuthority(tmp_path, has_critical_constraints=False)


@pytest.fixture(params=[MockGitHub, MockAzureDevOps])
def host(request, monkeypatch, proxy_authority):
    for name in ("GITHUB_ACTIONS", "TF_BUILD", "BUILD_REPOSITORY_PROVIDER", *CA_BUNDLE_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(proxy_authority.root_file))
    monkeypatch.setattr(pull_request_client, "_RETRY", pull_request_client._RETRY.new(backoff_factor=0))
    with run_mock_host(request.param, proxy_authority.create_server_context()) as host:
        for name, value in host.environment.items():
            monkeypatch.setenv(name, value)
        yield host


def test_upsert_comment_updates_only_its_own_comment(host):
    other_comments = [None, f"> {COMMENT_MARKER}\n> quoted", *(f"Remark {n}" for n in range(230))]
    host.comments = list(other_comments)
    assert upsert_comment("first") == "Added the comment."
    assert upsert_comment("second, é") == "Updated the comment."
    assert host.comments == [*other_comments, f"{COMMENT_MARKER}\n\nsecond, é"]


def test_upsert_comment_retries_transient_error(host):
    host.failure_statuses = [502, 429]
    upsert_comment("text")
    assert len(host.comments) == 1
    host.failure_statuses = [503] * 4
    with pytest.raises(AdfdocsError, match="status 503"):
        upsert_comment("text")


def test_permission_error_names_permission_and_omits_token(host):
    host.failure_statuses = [403]
    with pytest.raises(AdfdocsError, match=r"pull.requests") as exc_info:
        upsert_comment("text")
    assert TOKEN not in str(exc_info.value)


def test_missing_token_error_names_variable(host, monkeypatch):
    for name in ("GITHUB_TOKEN", "SYSTEM_ACCESSTOKEN"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(AdfdocsError, match="TOKEN is not set"):
        upsert_comment("text")


@pytest.mark.parametrize("failure", [500, 502, 429, DISCONNECT])
def test_failed_post_is_not_sent_again(host, failure):
    host.late_failures = {"POST": [failure]}
    with pytest.raises(AdfdocsError, match=r"POST .* failed"):
        upsert_comment("first")
    assert [method for method, _ in host.requests] == ["GET", "POST"]
    assert upsert_comment("second") == "Updated the comment."
    assert host.comments == [f"{COMMENT_MARKER}\n\nsecond"]


@pytest.mark.parametrize("method", ["GET", "PATCH"])
def test_idempotent_request_is_retried_after_disconnect_and_server_error(host, method):
    host.comments = [COMMENT_MARKER]
    host.late_failures = {method: [DISCONNECT, 502]}
    assert upsert_comment("text") == "Updated the comment."
    assert host.late_failures == {method: []}
    assert host.comments == [f"{COMMENT_MARKER}\n\ntext"]


@pytest.mark.parametrize("status", [301, 302, 307])
def test_redirect_to_another_host_is_not_followed(host, proxy_authority, status):
    with run_mock_host(type(host), proxy_authority.create_server_context()) as other_host:
        host.failure_statuses, host.failure_headers = [status], {"Location": other_host.url}
        with pytest.raises(AdfdocsError, match=f"redirect .status {status}"):
            upsert_comment("text")
    assert other_host.requests == []


def test_netrc_entry_does_not_replace_token(host, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    upsert_comment("text")
    assert {authorization for _, authorization in host.requests} == {f"Bearer {TOKEN}"}


def test_malformed_token_error_omits_token(host, monkeypatch):
    for name in ("GITHUB_TOKEN", "SYSTEM_ACCESSTOKEN"):
        monkeypatch.setenv(name, f"{TOKEN}\nsecond line")
    with pytest.raises(AdfdocsError, match="TOKEN must contain only printable") as exc_info:
        upsert_comment("text")
    assert TOKEN not in str(exc_info.value)


@pytest.mark.parametrize("variable", CA_BUNDLE_VARIABLES)
def test_upsert_comment_trusts_bundle_in_each_variable(host, proxy_authority, monkeypatch, variable):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(AdfdocsError, match="unable to get local issuer certificate"):
        upsert_comment("text")
    assert host.requests == []
    monkeypatch.setenv(variable, str(proxy_authority.root_file))
    assert upsert_comment("text") == "Added the comment."
