"""A client that reads raw JSON from Azure Resource Manager, with rate limiting, retries and pagination.

The SDK's models drop fields, and its default policies follow redirects and can register a resource
provider, which is a write. The SDK client therefore runs with this package's policies only.
"""

import random
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Self
from urllib.parse import quote

import requests
from azure.core.exceptions import AzureError
from azure.core.pipeline.policies import UserAgentPolicy
from azure.core.pipeline.transport import RequestsTransport
from azure.core.rest import HttpRequest, HttpResponse
from azure.mgmt.datafactory import DataFactoryManagementClient

from adfdocs.model.errors import AdfdocsError
from adfdocs.model.json import Json, JsonObject, get_objects, get_text, get_value
from adfdocs.model.progress import ProgressCallback
from adfdocs.read.azure.authentication import (
    BlockedRequestError,
    CachingCredential,
    ReadOnlyAuthenticationPolicy,
    resolve_cloud,
)
from adfdocs.read.azure.rate_limiter import RATE_LIMITS, RateLimiter
from adfdocs.read.decoding import UnreadableContentError, parse_json
from adfdocs.support.tls import create_session

API_VERSION = "2018-06-01"
RETRY_DELAYS = (0.5, 1, 2, 4, 8, 16, 30)  # Seconds before each retry of a failed request.
MAX_THROTTLED_SECONDS = 900  # The total time that one request may wait on 429 responses.
MAX_TOKEN_RENEWAL_COUNT = 2  # Per request.

_SUBSCRIPTION_ID = re.compile(r"/subscriptions/([^/?]+)", re.I)
_HINTS_BY_STATUS = frozendict(
    {
        401: "Sign in to its tenant (see AZURE_TENANT_ID) as an identity that has the Reader role on it.",
        403: "The identity needs the Reader role on it.",
        404: "Check its name and the `cloud` setting, and that the identity has the Reader role on it.",
        429: "Azure is throttling the subscription: retry later. A crawl needs only the Reader role.",
    }
)
_DEFAULT_HINT = "Retry the crawl. It needs only the Reader role."


class RequestError(AdfdocsError):
    """A request failed. `reason` is a clause, which `add_context` turns into a complete message."""

    def __init__(self, reason: str, status: int = 0, code: str = "") -> None:
        super().__init__(reason)
        self.status = status  # The HTTP status; 0 if there was no usable response.
        self.code = code  # Azure's error code.
        self.is_partial = False  # Earlier pages were received, so a 404 cannot mean an empty list.

    def add_context(self, resource_description: str) -> AdfdocsError:
        """Return an error that names `resource_description`, the reason and a hint."""
        hint = _HINTS_BY_STATUS.get(self.status, _DEFAULT_HINT)
        return AdfdocsError(f"Could not read {resource_description}: {self}. {hint}")


class ResourceManagerClient:
    def __init__(self, cloud_name: str, worker_count: int, progress: ProgressCallback) -> None:
        session = create_session(pool_size=worker_count)
        credential = CachingCredential(resolve_cloud(cloud_name), session)
        self._endpoint = credential.cloud.endpoint
        self._worker_count = worker_count
        self._progress = progress
        self._rate_limiters: dict[tuple[str, str], RateLimiter] = {}  # By HTTP method and subscription id.
        self._cancelled = threading.Event()
        self._sdk_client = DataFactoryManagementClient(
            credential,
            "",
            self._endpoint,
            policies=[UserAgentPolicy("adfdocs"), ReadOnlyAuthenticationPolicy(credential)],
            transport=RequestsTransport(session=session, connection_timeout=20, read_timeout=100),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._sdk_client.close()

    def run_tasks[Item, Result](
        self, stage: str, task: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Call `task` on each of `items` in a thread pool, and return the results in the order of `items`.

        Progress is reported under the label `stage`. The first exception, or Ctrl+C, cancels the other tasks.
        """
        with ThreadPoolExecutor(self._worker_count) as executor:
            futures = [executor.submit(task, item) for item in items]
            pending = set(futures)
            try:
                while pending:
                    self._progress(stage, len(futures) - len(pending), len(futures))
                    completed, pending = wait(pending, 0.2, FIRST_EXCEPTION)
                    for future in completed:
                        future.result()
            except BaseException:
                self._cancelled.set()
                executor.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def get_resource(self, path: str) -> JsonObject:
        return self._send_with_retries("GET", self._build_url(path))

    def list_resources(self, path: str, api_version: str = API_VERSION) -> list[JsonObject]:
        """Return the items of every page of the collection at `path`."""
        resources: list[JsonObject] = []
        seen_cursors: set[str] = set()
        url = self._build_url(path, api_version)
        while url:
            try:
                page = self._fetch_page("GET", url, None, seen_cursors, url)
            except RequestError as error:
                error.is_partial = len(seen_cursors) > 1
                raise
            resources += get_objects(page, "value")
            url = get_text(page, "nextLink")
        return resources

    def iter_query_pages(self, path: str, query: JsonObject) -> Iterator[list[JsonObject]]:
        """POST the run query `query` to `path` and yield the records of each page, fetching pages on demand."""
        continuation_token = ""
        seen_cursors: set[str] = set()
        while True:
            body = (query | {"continuationToken": continuation_token}) if continuation_token else query
            page = self._fetch_page("POST", self._build_url(path), body, seen_cursors, continuation_token)
            yield get_objects(page, "value")
            continuation_token = get_text(page, "continuationToken")
            if not continuation_token:
                return

    def _build_url(self, path: str, api_version: str = API_VERSION) -> str:
        return f"{self._endpoint}{quote(path)}?api-version={api_version}"

    def _fetch_page(self, method: str, url: str, body: Json, seen_cursors: set[str], cursor: str) -> JsonObject:
        """Return one page and add its `cursor` (a URL or continuation token) to `seen_cursors`, to detect cycles."""
        if cursor in seen_cursors:
            raise RequestError("the pagination links form a cycle")
        seen_cursors.add(cursor)
        page = self._send_with_retries(method, url, body)
        if not isinstance(get_value(page, "value"), list):
            raise RequestError("the response has no list of items")
        return page

    def _send_with_retries(self, method: str, url: str, body: Json = None) -> JsonObject:
        """Return the JSON response; raise `RequestError` on a permanent error or when the retries are exhausted."""
        match = _SUBSCRIPTION_ID.search(url)
        subscription_id = match[1].lower() if match else ""
        rate_limiter = self._rate_limiters.setdefault((method, subscription_id), RateLimiter(RATE_LIMITS[method]))
        retry_delays = iter(RETRY_DELAYS)
        renewal_count = 0
        throttled_seconds = 0.0
        while True:
            self._sleep_unless_cancelled(rate_limiter.reserve_request())
            result, retry_after = self._send_once(HttpRequest(method, url, json=body))
            if not isinstance(result, RequestError):
                return result
            if result.status == 401 and renewal_count < MAX_TOKEN_RENEWAL_COUNT:
                renewal_count += 1
            elif result.status == 429 and retry_after:
                throttled_seconds += max(retry_after, 1)
                if throttled_seconds > MAX_THROTTLED_SECONDS:
                    raise result
                rate_limiter.pause_requests(retry_after)
            else:
                is_transient = result.status in (0, 408, 429) or result.status >= 500
                delay = next(retry_delays, None) if is_transient else None
                if delay is None:
                    raise result
                jittered_delay = delay * random.uniform(0.75, 1.25)
                self._sleep_unless_cancelled(max(min(retry_after, RETRY_DELAYS[-1]), jittered_delay))

    def _send_once(self, request: HttpRequest) -> tuple[JsonObject | RequestError, float]:
        """Return the JSON response to `request`, or its error, and the Retry-After delay in seconds.

        A blocked request and a `CertificateError` are raised instead, because they must not be retried.
        """
        try:
            response = self._sdk_client.send_request(request)
        except BlockedRequestError as error:
            raise RequestError(str(error)) from error
        except (AzureError, requests.RequestException) as error:
            return RequestError(f"the connection to {self._endpoint} failed ({type(error).__name__})"), 0
        content: Any = None
        with suppress(UnreadableContentError):
            content = parse_json(response.content)
        if response.status_code != 200:
            code = re.sub(r"\W", "", get_text(content, "error", "code"))[:80]
            reason = f"Azure returned HTTP {response.status_code} {code}".strip()
            return RequestError(reason, response.status_code, code), _parse_retry_after(response)
        if not isinstance(content, dict):
            return RequestError("the response is not a JSON object"), 0
        return content, 0

    def _sleep_unless_cancelled(self, seconds: float) -> None:
        if self._cancelled.wait(seconds):
            raise AdfdocsError("The crawl was cancelled.")


def _parse_retry_after(response: HttpResponse) -> float:
    """Return the Retry-After header of `response`, a number or an HTTP date, in seconds; 0 if missing or invalid."""
    header = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0
