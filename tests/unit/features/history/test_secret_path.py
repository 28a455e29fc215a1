"""The address by which the webhook knows the API server."""

import asyncio
from types import SimpleNamespace

import pytest

from shared.admission.features.history import WITNESS
from shared.admission.registration import configurations, keep_object_rules, secrets_in, with_secrets
from shared.forest.scope import Scope
from webhook.features.history import secret as secrets

SECRET = "a" * 32


def by_url(path):
    return {"url": f"https://hedgerow.test:9443{path}"}


def by_service(path):
    return {"service": {"name": "s", "namespace": "n"} | ({"path": path} if path else {})}


@pytest.mark.parametrize("target", [by_url, by_service])
def test_the_secret_is_in_no_manifest_and_outlasts_installing_again(target):
    _, fresh = configurations(Scope(), [], target)
    stored = with_secrets(fresh, lambda _: SECRET)
    (hook,) = (each for each in stored["webhooks"] if each not in fresh["webhooks"])
    assert (hook["clientConfig"], hook["failurePolicy"]) == (target(f"/witness-{SECRET}"), "Ignore")
    assert (secrets_in(fresh), secrets_in(stored)) == ({}, {WITNESS: SECRET})
    assert with_secrets(stored, lambda _: "b" * 32) == stored == keep_object_rules(stored, fresh)


def test_a_replaced_secret_stops_working_on_a_replica_that_never_hears_the_new_one(monkeypatch):
    _, fresh = configurations(Scope(), [], by_service)
    server = SimpleNamespace(secret=SECRET, now=1000.0, reads=0)
    monkeypatch.setattr(secrets, "time", SimpleNamespace(monotonic=lambda: server.now))

    async def find(*_):
        server.reads += 1
        return with_secrets(fresh, lambda _: server.secret)

    async def run():
        secret, request = secrets.Secret(SimpleNamespace(find=find)), SimpleNamespace(secret=SECRET)
        assert [await secret.is_known_to(request) for _ in range(3)] == [True] * 3
        assert server.reads == 1
        server.secret, server.now = "b" * 32, server.now + 61
        assert not await secret.is_known_to(request)

    asyncio.run(run())
