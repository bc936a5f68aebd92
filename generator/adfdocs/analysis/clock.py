"""The current time, with an override for reproducible builds."""

import os
from datetime import UTC, datetime

from adfdocs.model.errors import AdfdocsError


def validate_source_date_epoch() -> None:
    """Unset a blank `SOURCE_DATE_EPOCH`, which MkDocs fails on, and raise `AdfdocsError` for an invalid one."""
    epoch = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if not epoch:
        os.environ.pop("SOURCE_DATE_EPOCH", None)
    elif not (epoch.isdecimal() and len(epoch) <= 10 and int(epoch) < 2**32):
        raise AdfdocsError(f"SOURCE_DATE_EPOCH must be a number of seconds since 1970; got {epoch!r}.")


def get_current_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, or the time in `SOURCE_DATE_EPOCH` if that is set."""
    epoch = os.environ.get("SOURCE_DATE_EPOCH", "")
    timestamp = datetime.fromtimestamp(int(epoch), UTC) if epoch.isdecimal() else datetime.now(UTC)
    return timestamp.strftime("%Y-%m-%dT%H:%M:%SZ")
