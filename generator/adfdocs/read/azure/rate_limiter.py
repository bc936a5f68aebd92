"""Client-side enforcement of Azure's rate limits, which apply per subscription."""

import threading
import time
from typing import NamedTuple


class RateLimit(NamedTuple):
    """The capacity and refill rate of a token bucket."""

    burst_size: int
    requests_per_second: float


RATE_LIMITS = frozendict(
    # Resource Manager's token bucket for reads, and Data Factory's limit of 12,500 reads per hour.
    GET=(RateLimit(250, 25), RateLimit(10_000, 2_500 / 3_600)),
    # Run queries may count against Resource Manager's token bucket for writes, which is also within
    # Data Factory's limit of 1,000 monitoring queries per minute.
    POST=(RateLimit(200, 10),),
)


class RateLimiter:
    """Token buckets shared by all threads that send requests with one HTTP method to one subscription."""

    def __init__(self, limits: tuple[RateLimit, ...]) -> None:
        self._refill_times = dict.fromkeys(limits, 0.0)  # The monotonic time at which each bucket is full again.
        self._paused_until = 0.0
        self._lock = threading.Lock()

    def reserve_request(self) -> float:
        """Take one token from every bucket, and return the seconds to wait before sending the request."""
        with self._lock:
            now = time.monotonic()
            token_available_times = (
                refill_time - (limit.burst_size - 1) / limit.requests_per_second
                for limit, refill_time in self._refill_times.items()
            )
            send_time = max(now, self._paused_until, *token_available_times)
            self._refill_times = {
                limit: max(refill_time, send_time) + 1 / limit.requests_per_second
                for limit, refill_time in self._refill_times.items()
            }
            return send_time - now

    def pause_requests(self, seconds: float) -> None:
        """Delay the next request of every thread until `seconds` from now, as a Retry-After header requires."""
        with self._lock:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)
