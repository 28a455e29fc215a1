"""Self-managed certificates, judged as an API server judges them: by a handshake under the published bundle."""

import socket
import ssl
from base64 import b64decode
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from certs.material import Material, Pair, is_issued_by
from tests.support.kinds import SECRET, VALIDATING, WEBHOOK_CONFIGURATIONS
from tests.support.replicas import Replicas, registered_port
from tests.support.waiting import eventually, stays

WHERE = ("hnc-webhook-server-cert", "hnc-system")


def held(cluster):
    return Material.from_data(cluster.get(SECRET, *WHERE).get("data", {}))


def bundles(cluster):
    configurations = [cluster.get(kind, name) for kind, name in WEBHOOK_CONFIGURATIONS.items()]
    return {hook["clientConfig"].get("caBundle") for each in configurations for hook in each["webhooks"]}


def presented(cluster):
    """An untrusted certificate raises SSLError, which `eventually` does not forgive."""
    port, certificate = registered_port(cluster), None
    for bundle in bundles(cluster):
        trust = ssl.create_default_context(cadata=b64decode(bundle).decode())
        with trust.wrap_socket(socket.socket(), server_hostname="hnc-webhook-service.hnc-system.svc") as connection:
            connection.connect(("127.0.0.1", port))
            certificate = x509.load_der_x509_certificate(connection.getpeercert(binary_form=True))
    return certificate


def expiring(pair, signer):
    """The same certificate and key, with two minutes left."""
    old, now = pair.certificate, datetime.now(UTC)
    draft = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), x509.random_serial_number())
    for extension in old.extensions:
        draft = draft.add_extension(extension.value, extension.critical)
    draft = draft.not_valid_before(now - timedelta(hours=1)).not_valid_after(now + timedelta(minutes=2))
    return Pair(draft.sign(signer.key, hashes.SHA256()), pair.key)


def wait_for_another_ca(cluster, old):
    eventually(lambda: not is_issued_by(presented(cluster), old.certificate))
    eventually(lambda: presented(cluster) == held(cluster).serving.certificate)


def test_a_blanked_bundle_is_repaired_and_a_deleted_configuration_is_not(cluster):
    before = bundles(cluster)
    for kind, name in WEBHOOK_CONFIGURATIONS.items():
        webhooks = cluster.get(kind, name)["webhooks"]
        del webhooks[-1]["clientConfig"]["caBundle"]
        cluster.patch(kind, name, webhooks=webhooks)
    eventually(lambda: bundles(cluster), equals=before)
    with cluster.webhooks_off():
        stays(lambda: cluster.find(VALIDATING, WEBHOOK_CONFIGURATIONS[VALIDATING]), equals=None)


def test_an_emptied_secret_is_refilled_with_no_failed_handshake(cluster):
    old = held(cluster).authority
    cluster.patch(SECRET, *WHERE, data=None)
    wait_for_another_ca(cluster, old)
    cluster.subnamespace("c", cluster.namespace("p"))


def test_expiring_certificates_are_renewed_with_no_failed_handshake(cluster):
    before = held(cluster)
    cluster.patch(SECRET, *WHERE, data=before._replace(serving=expiring(before.serving, before.authority)).to_data())
    eventually(lambda: presented(cluster).public_key() != before.serving.certificate.public_key())
    renewed = held(cluster)
    assert renewed.authority.certificate == before.authority.certificate

    cluster.patch(
        SECRET, *WHERE, data=renewed._replace(authority=expiring(before.authority, before.authority)).to_data()
    )
    wait_for_another_ca(cluster, before.authority)


def test_racing_replicas_agree_and_come_to_rest(cluster):
    with Replicas(cluster) as replicas:
        racers = [replicas.start("controller", "--enable-internal-cert-management") for _ in range(2)]
        port = f"--webhook-server-port={registered_port(cluster)}"
        for replica in (*racers, replicas.start("webhook", "--enable-internal-cert-management", port)):
            replica.ready()
        old, audit = held(cluster).authority, cluster.audit()
        cluster.delete(SECRET, *WHERE)
        wait_for_another_ca(cluster, old)

        assert bundles(cluster) == {held(cluster).bundle}
        assert [write.verb for write in audit.writes("secrets", about=WHERE[1]) if write.code < 300] == ["create"]
        at_rest = cluster.audit()
        stays(
            lambda: at_rest.writes("secrets", *(kind.plural for kind in WEBHOOK_CONFIGURATIONS), about="hnc-"),
            equals=[],
        )
        for replica in racers:
            replica.process.terminate()
            assert replica.exit_status() == 0
