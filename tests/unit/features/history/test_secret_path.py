"""The address by which the webhook knows the API server."""

import pytest

from shared.admission.features.history import WITNESS
from shared.admission.registration import configurations, keep_object_rules, secrets_in, with_secrets
from shared.forest.scope import Scope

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
