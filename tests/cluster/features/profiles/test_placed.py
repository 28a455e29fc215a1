"""Profiles for namespaces that come by the parent annotation, or through the proxy."""

from tests.support.api import refused
from tests.support.kinds import CONFIG_MAP, HNC, NAMESPACE
from tests.support.profiles import ENFORCE, entry, set_profile
from tests.support.tenant_proxy import as_tenant
from tests.support.waiting import eventually


def test_a_placed_namespace_has_its_profiles_labels_from_its_first_version(cluster):
    corp, name = cluster.namespace("corp"), cluster.name("app")
    about = entry(CONFIG_MAP, "about", data={"parent": "${parent}"})
    set_profile(cluster, "prod", about, match={"subtrees": [corp], "depth": 1}, labels={ENFORCE: "restricted"})
    first = cluster.create(NAMESPACE, name, annotations={f"{HNC}/parent": corp})
    assert first["metadata"]["labels"][ENFORCE] == "restricted"
    eventually(lambda: cluster.get(CONFIG_MAP, "about", name)["data"], equals={"parent": corp})

    chosen = {f"{HNC}/profiles": set_profile(cluster, "privileged")}
    with as_tenant(cluster, corp) as tenant:
        with refused(403, "may not use"):
            tenant.create(NAMESPACE, cluster.name("other"), annotations=chosen)
        assert tenant.create(NAMESPACE, cluster.name("other"))["metadata"]["labels"][ENFORCE] == "restricted"
