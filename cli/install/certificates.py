"""Where the webhook's certificate comes from. The names are HNC's, so that its certificates stay in use."""

from cli.install.kinds import CERTIFICATES, ISSUERS, manifest
from cli.install.template import fields_when, negate, optional, when
from cli.install.values import Values
from shared.api import keys
from shared.api.resource import SECRETS, Json

ISSUED_SECRET = "webhook-server-cert"
_ISSUER = "hnc-selfsigned-issuer"
_CERTIFICATE = "hnc-serving-cert"


def certificates(values: Values) -> list[Json]:
    chosen, namespace = values.cert_manager, values.namespace
    spec = {
        "secretName": ISSUED_SECRET,
        "dnsNames": [f"{keys.WEBHOOK_SERVICE}.{namespace}.svc"],
        # A self-signed certificate is its own CA. With its key kept, the old and the new one vouch for each other.
        "commonName": keys.WEBHOOK_SERVICE,
        "privateKey": {"rotationPolicy": "Never"},
        **optional(issuerRef=chosen.issuer_ref),
        **fields_when(negate(chosen.issuer_ref), issuerRef={"kind": ISSUERS.kind, "name": _ISSUER}),
    }
    return [
        # It has no data here, so that applying it again leaves alone what the controller has put in.
        *when(negate(chosen.enabled), manifest(SECRETS, keys.CERTIFICATE_SECRET, namespace)),
        *when(
            chosen.enabled,
            *when(negate(chosen.issuer_ref), manifest(ISSUERS, _ISSUER, namespace, spec={"selfSigned": {}})),
            manifest(CERTIFICATES, _CERTIFICATE, namespace, spec=spec),
        ),
    ]


def injection(values: Values) -> Json:
    """Give the metadata by which cert-manager, if it is used, keeps an object's CA bundles."""
    annotations = {"cert-manager.io/inject-ca-from": f"{values.namespace}/{_CERTIFICATE}"}
    return fields_when(values.cert_manager.enabled, annotations=annotations)
