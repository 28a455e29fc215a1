"""What holds between any two writes of a takeover, an upgrade and a rollback, on a dict that plays the cluster."""

import asyncio
import copy

import pytest

from cli.install import command
from cli.install.apply import reach, removal, rollout
from cli.install.errors import InstallError
from cli.install.kinds import CERTIFICATES, manifest
from cli.install.loading import values_from
from cli.install.objects import INSTALLED, objects
from cli.migrate import rollback, takeover
from cli.migrate.carried import carried_values
from cli.migrate.hnc import find_hnc
from cli.migrate.record import read_record
from shared.admission import core_specs
from shared.api import keys, markers
from shared.api.resource import ANCHORS, CONFIG_MAPS, LEASES, Resource
from tests.support import hnc_manifests
from tests.support.hnc_manifests import HOME, MANAGER, WEBHOOK_SERVICE, Variant

EXTENSION, SUBTREE_API = "hnc-resourcelist-apiextension", "v1alpha2.resources.hnc.x-k8s.io"


class Store:
    """As much of a client as the steps use. Every write checks that HNC's list server is not open to everybody."""

    def __init__(self, shaped=iter):
        variant, self.items, self.reachable = Variant(release=False), {}, True
        extension = hnc_manifests.deployment(variant, EXTENSION)
        for _, item in (
            *shaped((*hnc_manifests.workloads(variant), *hnc_manifests.webhook_configurations(variant))),
            extension,
        ):
            self.put(item | ({"data": {"tls.crt": "eA==", "ca.crt": "eA=="}} if item["kind"] == "Secret" else {}))
        api = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": SUBTREE_API}}
        self.put(api | {"status": {"conditions": [{"type": "Available", "status": "True"}]}})
        self.put(manifest(LEASES, "controller-leader-election-helper", HOME, spec={"holderIdentity": "hedgerow"}))

    def put(self, item):
        self.items[item["kind"], item["metadata"]["name"]] = copy.deepcopy(item)
        assert not (self.is_open and self.replicas(EXTENSION))
        return item

    @property
    def is_open(self):
        return ("ClusterRoleBinding", "hnc-resourcelist-users") in self.items

    def replicas(self, name):
        return self.items["Deployment", name]["spec"]["replicas"]

    async def find(self, resource, name, *_, **__):
        return copy.deepcopy(self.items.get((resource.kind, name)))

    async def create(self, _, item):
        return self.put(item)

    get, replace = find, create

    async def patch(self, resource, name, _, patch):
        stored = self.items[resource.kind, name]
        return self.put(stored | {"spec": stored["spec"] | patch["spec"]})

    async def delete(self, resource, name, *_, **__):
        del self.items[resource.kind, name]

    async def list(self, resource, *_):
        found = [copy.deepcopy(item) for (kind, _), item in self.items.items() if kind == resource.kind]
        return [item | {"metadata": item["metadata"] | {"uid": "u"}} for item in found]


class EmptyForest:
    class resolution:  # noqa: N801
        kinds = {}  # noqa: RUF012

    def forest(self, _):
        return None


@pytest.fixture
def store(monkeypatch):
    store = Store()

    async def resolve(_, items):
        return [(Resource("", "v1", "", item["kind"]), item) for item in items]

    async def apply_all(_, items, **__):
        for item in items:
            store.put(store.items.get((item["kind"], item["metadata"]["name"]), {}) | item)

    async def installed(*_):
        ours = [item for item in store.items.values() if INSTALLED in (item["metadata"].get("labels") or ())]
        return await resolve(store, [item | {"metadata": item["metadata"] | {"uid": ""}} for item in ours])

    async def prove_reachable(_admin, _namespace, client_config, otherwise, _seconds):
        assert client_config["service"]["path"] == core_specs.probe.path
        if not store.reachable:
            raise InstallError(otherwise)

    async def at_once(*_):
        pass

    for module in (takeover, rollback, rollout):
        for name, stand_in in {"resolve": resolve, "apply_all": apply_all, "wait_for": at_once}.items():
            monkeypatch.setattr(module, name, stand_in, raising=False)
    monkeypatch.setattr(removal, "installed", installed)
    monkeypatch.setattr(reach, "prove_reachable", prove_reachable)
    return store


async def take_over(store):
    hnc = await find_hnc(store, HOME)
    plan = await takeover.Takeover.prepare(store, hnc, values_from(carried_values(hnc)), EmptyForest(), 1)
    for step in plan.steps():
        await step.take()


async def roll_back(store):
    for step in rollback.Rollback(store, HOME, await read_record(store, HOME), 1).steps():
        await step.take()


async def upgrade(store, *layers):
    wanted = objects(values := values_from(*layers))
    await command._mind_what_is_left_of_hnc(store, values, layers, wanted)
    await rollout.apply_all(store, wanted)


def test_hncs_list_server_never_runs_while_everybody_may_ask(store):
    with pytest.raises(InstallError, match="scale it to 0 first"):
        asyncio.run(upgrade(store, {"resourceList": {"enabled": True}}))
    asyncio.run(take_over(store))
    assert (store.is_open, store.replicas(EXTENSION)) == (True, 0)
    asyncio.run(roll_back(store))
    assert (store.is_open, store.replicas(EXTENSION)) == (False, 1)


def test_a_webhook_that_cannot_be_reached_leaves_admission_with_hnc_and_a_second_attempt_goes_on(store):
    before, store.reachable = store.items["Service", WEBHOOK_SERVICE]["spec"], False
    with pytest.raises(InstallError, match="leads to HNC again"):
        asyncio.run(take_over(store))
    assert (store.items["Service", WEBHOOK_SERVICE]["spec"], store.replicas(MANAGER)) == (before, 1)

    # The first attempt has disturbed the subtree API, which must not count as its never having worked.
    store.items["APIService", SUBTREE_API]["status"], store.reachable = {}, True
    asyncio.run(take_over(store))
    assert (store.replicas(MANAGER), store.is_open, ("APIService", SUBTREE_API) in store.items) == (0, True, True)


def test_an_upgrade_needs_the_carried_values_and_keeps_the_way_back(store):
    role, carried = store.items["ClusterRole", "hnc-admin"], carried_values(asyncio.run(find_hnc(store, HOME)))
    asyncio.run(take_over(store))
    with pytest.raises(InstallError, match="migrate --values"):
        asyncio.run(upgrade(store, {"image": {"tag": "next"}}))

    asyncio.run(upgrade(store, carried, {"rbac": {"userRoles": True}}))
    assert store.items["ClusterRole", "hnc-admin"]["rules"] != role["rules"]
    asyncio.run(roll_back(store))
    assert store.items["ClusterRole", "hnc-admin"]["rules"] == role["rules"]


def test_the_emergency_switch_does_not_hide_whose_installation_it_is(store):
    del store.items["ValidatingWebhookConfiguration", keys.VALIDATING_CONFIGURATION]
    store.items["Deployment", MANAGER]["spec"]["replicas"] = 0
    mutating = store.items["MutatingWebhookConfiguration", keys.MUTATING_CONFIGURATION]
    mutating["metadata"]["annotations"] = {"meta.helm.sh/release-name": "hedgerow"}
    with pytest.raises(InstallError, match="Helm manages"):
        asyncio.run(command._refuse_if_not_ours(store, values_from()))


def test_only_hncs_webhooks_leave_a_configuration_that_it_shares_and_a_rollback_returns_them(store):
    store.__init__(hnc_manifests.from_a_chart)
    shared = "ValidatingWebhookConfiguration", "hnc-controller-validating-webhook-configuration"
    other = {"name": "other.test", "clientConfig": {"service": {"namespace": HOME, "name": "other"}}}
    store.items[shared]["webhooks"].append(other)
    before = {key: copy.deepcopy(item["webhooks"]) for key, item in store.items.items() if "webhooks" in item}
    with pytest.raises(InstallError, match="still registered in MutatingWebhookConfiguration hnc-controller-mutating"):
        asyncio.run(upgrade(store))

    asyncio.run(take_over(store))
    assert (before.keys() & store.items.keys(), store.items[shared]["webhooks"]) == ({shared}, [other])
    asyncio.run(roll_back(store))
    assert {key: item["webhooks"] for key, item in store.items.items() if "webhooks" in item} == before


def test_a_rollback_removes_the_markers_that_the_controller_left(store):
    asyncio.run(take_over(store))
    for kind in (ANCHORS, CONFIG_MAPS):
        marker = markers.marker(kind, HOME, "left")
        store.put(marker | {"metadata": marker["metadata"] | {"uid": "u"}})
    asyncio.run(roll_back(store))
    assert [kind for kind, name in store.items if name == markers.NAME] == []


@pytest.mark.parametrize("certificate", ["hnc-serving-cert", "hnc-controller-serving-cert"])
@pytest.mark.parametrize("secret", ["webhook-server-cert", "hnc-controller-webhook-server-cert"])
def test_with_cert_manager_one_certificate_alone_fills_the_secret_that_hedgerow_mounts(store, certificate, secret):
    store.__init__(iter if certificate == "hnc-serving-cert" else hnc_manifests.from_a_chart)
    store.put(manifest(CERTIFICATES, certificate, HOME, spec={"secretName": secret}))
    for (kind, _), item in store.items.items():
        if kind.endswith("WebhookConfiguration"):
            item["metadata"]["annotations"] = {"cert-manager.io/inject-ca-from": f"{HOME}/{certificate}"}
    for _ in range(2):  # The second time, the values come from Hedgerow's own webhooks.
        asyncio.run(take_over(store))
        volumes = store.items["Deployment", "hedgerow-webhook"]["spec"]["template"]["spec"]["volumes"]
        (volume,) = (each for each in volumes if "secret" in each)
        filled = {
            name: item["spec"]["secretName"] for (kind, name), item in store.items.items() if kind == "Certificate"
        }
        assert [name for name in filled if filled[name] == volume["secret"]["secretName"]] == ["hnc-serving-cert"]
        assert filled[certificate] == secret
