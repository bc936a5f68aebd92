import ipaddress
import os
import socket

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.helpers.commands"]

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=20_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# Inherited by every process that a test starts: no credential may probe a metadata address.
for name in [name for name in os.environ if name.upper().startswith("AZURE_") or name.upper().endswith("_PROXY")]:
    del os.environ[name]
os.environ["AZURE_TOKEN_CREDENTIALS"] = "EnvironmentCredential"


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    connect = socket.socket.connect

    def guarded(self, address):
        if isinstance(address, tuple) and address[0] != "localhost":
            assert ipaddress.ip_address(address[0]).is_loopback, f"a test tried to reach {address}"
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)
