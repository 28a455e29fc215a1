"""Point the API server at this process, without letting it depend on an address that it cannot reach."""

from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from cli.dev.waiting import wait_until
from cli.install.account import user_name
from cli.install.apply import apply
from cli.install.kinds import manifest
from shared.api import keys, routes
from shared.api.registration import configurations, keep_object_rules
from shared.api.resource import ANCHORS, MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS, Json
from shared.kube.client import Client
from shared.kube.errors import ApiError
from shared.settings import Settings

CONFIGURATIONS = {VALIDATING_WEBHOOKS: keys.VALIDATING_CONFIGURATION, MUTATING_WEBHOOKS: keys.MUTATING_CONFIGURATION}

_PROBE = "hedgerow-dev-probe"
_PROBE_WEBHOOK = f"probe.{keys.GROUP}"
_PROBE_SECONDS = 15


async def registered_port(admin: Client) -> int | None:
    """Give the port at which an earlier `hedgerow dev` asked to be called."""
    return urlsplit((await _registered(admin)).get("url", "")).port


async def register(admin: Client, settings: Settings, host: str, quotas: Literal["Fail", "Ignore"] | None) -> None:
    """Install both configurations, and return once they are in force. Hedgerow must be serving already."""
    origin = f"https://{f'[{host}]' if ':' in host else host}:{settings.webhook_address.port}"
    authority = (await admin.get(SECRETS, keys.CERTIFICATE_SECRET, settings.namespace))["data"]["ca.crt"]

    def client_config(path: str) -> Json:
        return {"url": origin + path, "caBundle": authority}

    if await _registered(admin) != client_config(routes.ANCHORS):
        await _prove_reachable(admin, settings.namespace, client_config(routes.ANCHORS))
    own_users = [user_name(settings.namespace), *settings.controller_users]
    mutating, validating = configurations(settings.rules, own_users, client_config, quotas=quotas)
    written = [
        await apply(admin, MUTATING_WEBHOOKS, mutating),
        await apply(admin, VALIDATING_WEBHOOKS, validating, keep_object_rules),
    ]
    if any(written):
        in_force = partial(_refuses_probe, admin, settings.namespace, ANCHORS.name)
        await wait_until(in_force, f"the API server did not start to use {keys.VALIDATING_CONFIGURATION}")


async def unregister(admin: Client) -> None:
    for resource, name in CONFIGURATIONS.items():
        if await admin.find(resource, name):
            await admin.delete(resource, name)


async def _registered(admin: Client) -> Json:
    stored = await admin.find(VALIDATING_WEBHOOKS, keys.VALIDATING_CONFIGURATION) or {}
    return next((hook["clientConfig"] for hook in stored.get("webhooks") or [] if hook["name"] == ANCHORS.name), {})


async def _prove_reachable(admin: Client, namespace: str, client_config: Json) -> None:
    # It is a mutating webhook so that it answers ahead of an earlier run's, which may fail closed at a dead port.
    webhook = {
        "name": _PROBE_WEBHOOK,
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config,
        "failurePolicy": "Ignore",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": 3,
        "objectSelector": {"matchLabels": {_PROBE: "true"}},
        "rules": [
            {"apiGroups": [keys.GROUP], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [ANCHORS.plural]}
        ],
    }
    await apply(admin, MUTATING_WEBHOOKS, manifest(MUTATING_WEBHOOKS, _PROBE, webhooks=[webhook]))
    try:
        await wait_until(
            partial(_refuses_probe, admin, namespace, _PROBE_WEBHOOK),
            f"the API server cannot reach this process at {urlsplit(client_config['url']).netloc}, so no webhook was "
            "registered there. Use --webhook-host to give its name for this machine's loopback, such as "
            "host.docker.internal",
            _PROBE_SECONDS,
        )
    finally:
        await admin.delete(MUTATING_WEBHOOKS, _PROBE)


async def _refuses_probe(admin: Client, namespace: str, webhook: str) -> bool:
    """Dry-run an anchor whose name no namespace can have. A refusal shows that the call came through."""
    anchor = manifest(ANCHORS, "not.a.namespace", namespace, labels={_PROBE: "true"})
    try:
        await admin.create(ANCHORS, anchor, dry_run=True)
    except ApiError as error:
        return f'admission webhook "{webhook}" denied' in error.message
    return False
