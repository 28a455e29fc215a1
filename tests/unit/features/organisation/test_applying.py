"""`export`, `diff` and `apply` against Hedgerow's own webhook and controller, on the imitation of Kubernetes."""

import json
import random
from contextlib import suppress

import click
import pytest

from tests.support.kinds import ANCHOR, CONFIG_MAP, HNC, NAMESPACE, RESOURCE_QUOTA, ROLE_BINDING, binding
from tests.support.organisation import Plugin, parsed, text_of
from tests.support.tenants.in_memory import memory_site
from tests.support.tenants.terms import Setting

pytestmark = pytest.mark.all_features

NAMES = ("a", "b", "c", "d", "e", "f")


@pytest.fixture
def site():
    with memory_site(Setting(strict=False, managed_security=False)) as site:
        yield site
        assert "Traceback" not in site.log()


@pytest.fixture
def plugin(site, capsys):
    return Plugin(site, capsys)


def random_organisation(chance):
    entries = {"top": {}}
    for name in chance.sample(NAMES, chance.randint(4, 6)):
        entry = {"full": True} if chance.random() < 0.3 else {}
        entries[chance.choice(list(entries))].setdefault("children", {})[name] = entries[name] = entry
    for name, entry in entries.items():
        if chance.random() < 0.5:
            users = chance.sample(["ann", "bob", "cy"], chance.randint(1, 2))
            entry["access"] = {f"{name}-staff": {"clusterRole": chance.choice(["admin", "edit"]), "users": users}}
        if chance.random() < 0.4:
            entry["quotas"] = {"budget": {"hard": {"pods": chance.randint(1, 3)}}}
        if chance.random() < 0.4:
            entry["labels"] = {f"managed.test/{chance.choice('xy')}": chance.choice(["no", "0123", "gold"])}
        if chance.random() < 0.2:
            entry["cascade"] = True
        if chance.random() < 0.2:
            entry["policy"] = {"limits": {"maxNamespaces": chance.randint(10, 12)}}
    return text_of({"top": entries["top"]})


def contents(site):
    """Give the living namespaces, and what the controller writes in them."""
    found = {}
    for item in site.operator.list(NAMESPACE):
        if (name := item["metadata"]["name"]) in ("top", *NAMES) and "deletionTimestamp" not in item["metadata"]:
            labels = {key: value for key, value in item["metadata"]["labels"].items() if "has-children" not in key}
            owner = item["metadata"].get("annotations", {}).get(f"{HNC}/subnamespace-of")
            found["Namespace", "", name] = item["metadata"]["uid"], labels, owner
            for kind in (ROLE_BINDING, RESOURCE_QUOTA):
                for each in site.operator.list(kind, name):
                    origin = each["metadata"].get("labels", {}).get(f"{HNC}/inherited-from")
                    content = origin, each.get("roleRef"), each.get("subjects"), each.get("spec")
                    found[kind.kind, name, each["metadata"]["name"]] = content
    return found


def grants(state):
    bindings = ((key[1], held) for key, held in state.items() if key[0] == "RoleBinding")
    return {(who["name"], role["name"], place) for place, (_, role, subjects, _) in bindings for who in subjects}


def happened(before, after):
    changed = (key for key in before.keys() | after.keys() if before.get(key) != after.get(key))
    kept = (key for key in changed if not key[1] or ("Namespace", "", key[1]) in after)
    return {("create" if key not in before else "delete" if key not in after else "update", *key) for key in kept}


def foretold(plan):
    own = [each for each in plan["steps"] if each["kind"] == "RoleBinding" or each["verb"] == "delete"]
    listed = [
        each for each in (*own, *plan["changes"]) if each["kind"] in ("Namespace", "RoleBinding", "ResourceQuota")
    ]
    return {
        (each["verb"].replace("change", "update"), each["kind"], each["namespace"], each["name"]) for each in listed
    }


@pytest.mark.parametrize("seed", range(4))
def test_the_diff_is_what_then_happens_and_an_export_applies_with_no_change(site, plugin, seed):
    chance = random.Random(seed)
    for _ in range(3):
        text, before = random_organisation(chance), contents(site)
        plugin.writes.clear()
        plan = json.loads(plugin.diff(text, "json", prune=True))
        assert (plugin.code, plugin.writes, contents(site)) == (1, [], before)
        while True:
            plugin.writes_left = chance.randint(1, 8)
            try:
                plugin.apply(text, prune=True)
                break
            except click.ClickException as error:
                if "the connection was cut" not in error.message:
                    raise
        plugin.writes_left = -1
        site.sleep(20)
        after = contents(site)
        assert happened(before, after) == foretold(plan)
        access = ((each, name) for each in plan["access"] for name in each["namespaces"])
        told = {(each["change"], each["subject"]["name"], each["role"]["name"], name) for each, name in access}
        assert told == {
            ("gains" if each in grants(after) else "loses", *each) for each in grants(before) ^ grants(after)
        }
        assert all(after[key][0] == before[key][0] for key in before.keys() & after.keys() if key[0] == "Namespace")

        exported, wanted = plugin.export("top"), parsed(text)
        assert (parsed(exported).nodes, parsed(exported).objects) == (wanted.nodes, wanted.objects)
        plugin.writes.clear()
        assert (plugin.diff(exported), plugin.code) == ("No differences.\n", 0)
        assert (plugin.apply(exported, prune=True), plugin.writes) == ("No changes.\n", [])


def test_namespaces_change_places_and_kinds_through_an_interruption_after_every_write(site, plugin):
    def tree(role, children):
        return text_of({"top": {"access": {"leads": {"clusterRole": role, "users": ["ann"]}}, "children": children}})

    plugin.apply(tree("admin", {"a": {"children": {"b": {"children": {"c": {"full": True}}}}}}))
    uids = {key: held[0] for key, held in contents(site).items() if key[0] == "Namespace"}
    wanted = tree("edit", {"c": {"children": {"b": {"full": True, "children": {"a": {"children": {"d": {}}}}}}}})
    for _ in range(30):
        plugin.writes_left = 1
        with suppress(click.ClickException):
            plugin.apply(wanted)
        state = contents(site)
        assert {key: state[key][0] for key in uids} == uids
        assert all(f"top.tree.{HNC}/depth" in state[key][1] for key in uids)
        assert any(who == "ann" and place == "top" for who, _, place in grants(state))
        if plugin.writes_left:
            break
    plugin.writes_left = -1
    assert len(plugin.writes) > 15
    assert plugin.diff(wanted) == "No differences.\n"
    anchors = {(each["metadata"]["namespace"], each["metadata"]["name"]) for each in site.operator.list(ANCHOR)}
    assert anchors == {("top", "c"), ("b", "a"), ("a", "d")}


def test_on_a_terminal_prune_asks_before_anything_is_written(plugin, monkeypatch):
    plugin.apply(text_of({"top": {"children": {"a": {}}}}))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setattr("click.confirm", lambda _: False)
    plugin.writes.clear()
    with pytest.raises(click.ClickException, match="nothing was changed"):
        plugin.apply(text_of({"top": {"children": {"b": {}}}}), prune=True, asks=True)
    assert plugin.writes == []


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"access": {"x": {"clusterRole": "admn"}}}, 'no ClusterRole "admn"; did you mean "admin"'),
        ({"labels": {"team": "a"}}, "not a managed label"),
        ({"parent": "nowhere"}, 'the parent "nowhere" does not exist'),
        ({"children": {"hnc-system": {}}}, "is not managed"),
        ({"access": {"x": {"role": "r"}}, "children": {"a": {"access": {"x": {"role": "r"}}}}}, "hands down"),
    ],
)
def test_a_mistake_that_only_the_cluster_shows_is_found_before_anything_is_written(plugin, entry, cause):
    with pytest.raises(click.ClickException, match=rf"org.yaml:\d+: .*{cause}"):
        plugin.apply(text_of({"f": {}, "top": entry}))
    assert plugin.writes == []


def test_limits_are_written_before_anything_below_them_and_access_last(plugin):
    team = {
        "access": {"leads": {"clusterRole": "admin", "users": ["ann"]}},
        "children": {"dev": {"quotas": {"q": {"hard": {"pods": 1}}}}},
        "quotas": {"q": {"hard": {"pods": 2}}},
    }
    plugin.apply(text_of({"top": {"children": {"team": team}}}))
    assert [(path.rpartition("/")[2], name) for _, path, name in plugin.writes] == [
        ("namespaces", "top"),
        ("subnamespaceanchors", "team"),
        ("hierarchicalresourcequotas", "q"),
        ("subnamespaceanchors", "dev"),
        ("hierarchicalresourcequotas", "q"),
        ("rolebindings", "leads"),
    ]


def test_a_step_that_is_refused_for_room_is_taken_after_the_move_that_makes_it(plugin):
    def tree(*in_a, b):
        a = {"policy": {"limits": {"maxNamespaces": 1}}, "children": {name: {} for name in in_a}}
        return text_of({"top": {"children": {"a": a, "b": {"children": {"c": {"children": b}}}}}})

    plugin.apply(tree("d", b={}))
    plugin.apply(tree("e", b={"d": {}}))
    assert plugin.diff(tree("e", b={"d": {}})) == "No differences.\n"
    plugin.writes.clear()
    with pytest.raises(click.ClickException, match=r"org.yaml:\d+: cannot create Namespace \"f\""):
        plugin.apply(tree("e", "f", b={"d": {"cascade": True}}))
    assert plugin.writes == []


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"namePattern": "[ab]"}, 'the name "c" does not match'),
        ({"maxDepth": 1}, "would reach depth 2"),
        ({"maxNamespaces": 1}, "there would be 2 namespaces"),
    ],
)
def test_a_limit_that_the_file_itself_breaks_is_found_before_anything_is_written(plugin, limits, cause):
    def tree(limits):
        a = {"policy": {"limits": limits}, "children": {"b": {"children": {"c": {}}}}}
        return text_of({"top": {"children": {"a": a}}})

    with pytest.raises(click.ClickException, match="would be refused"):
        plugin.diff(tree(limits))
    with pytest.raises(click.ClickException, match=rf'org.yaml:\d+: cannot create Namespace "c": .*{cause}'):
        plugin.apply(tree(limits))
    assert plugin.writes == []
    assert "Applied 5 changes" in plugin.apply(tree({"namePattern": "[bc]", "maxDepth": 2, "maxNamespaces": 2}))


def test_a_change_of_access_alone_is_foretold_with_its_copies(site, plugin):
    def tree(**access):
        children = {"a": {"labels": {"managed.test/x": "gold"}, "children": {"b": {}}}, "c": {}}
        return text_of({"top": {"access": access, "quotas": {"q": {"hard": {"pods": 1}}}, "children": children}})

    plugin.apply(tree(old={"clusterRole": "edit", "users": ["ann"]}))
    before = contents(site)
    wanted = tree(new={"clusterRole": "edit", "users": ["bob"], "propagate": {"select": "managed.test/x=gold"}})
    plan = json.loads(plugin.diff(wanted, "json", prune=True))
    plugin.apply(wanted, prune=True)
    assert happened(before, contents(site)) == foretold(plan)
    assert [each["namespaces"] for each in plan["access"]] == [["a", "b", "c", "top"], ["a", "b", "top"]]


def test_a_prune_under_undo_is_foretold_as_setting_aside_and_its_reversal_as_restoring(site, plugin):
    def tree(**children):
        top = {"policy": {"lifecycle": {"undoFor": "1h"}}, "access": {"x": {"clusterRole": "edit", "users": ["ann"]}}}
        return text_of({"top": top | {"children": {"c": {}} | children}})

    plugin.apply(whole := tree(a={"children": {"b": {}}}))
    before, plan = contents(site), json.loads(plugin.diff(tree(), "json", prune=True))
    assert (plan["setAside"], plan["access"]) == (["a", "b"], [])
    plugin.apply(tree(), prune=True)
    assert grants(contents(site)) == grants(before)
    with pytest.raises(click.ClickException, match='is set aside; restore it as a subnamespace of "top" first'):
        plugin.diff(tree(c={"children": {"a": {}}}))
    assert plugin.apply(whole).count("restored, since it is set aside") == 2
    assert contents(site) == before


def test_only_prune_deletes_and_it_spares_what_is_protected_retained_or_not_the_files(site, plugin):
    children = {"a": {"children": {"b": {}, "c": {}}}, "d": {"retain": True}, "e": {"full": True}}
    access = {"old": {"clusterRole": "edit", "users": ["ann"]}}
    plugin.apply(text_of({"top": {"access": access, "children": children}, "f": {}}))
    admin, bare = site.operator, text_of({"top": {}}, wholeCluster=True)
    admin.patch(NAMESPACE, "b", annotations={f"{HNC}/protect": "true"})
    admin.create(
        ROLE_BINDING, "helms", "top", labels={"app.kubernetes.io/managed-by": "Helm"}, **binding("bob", "edit")
    )
    admin.create(CONFIG_MAP, "data", "top")
    assert "helms" not in plugin.export()
    plugin.writes.clear()
    assert "only in the cluster" in plugin.apply(bare)
    assert "Only in the cluster:" in plugin.diff(bare)
    assert (plugin.code, plugin.writes) == (1, [])

    shown, _, done = plugin.apply(bare, prune=True).partition("Deleted")
    assert 'To be deleted:\n  - Namespace "c"' in shown
    assert '"b": never pruned, since it is protected' in shown
    assert "Applied 3 changes" in done
    assert {key[2] for key in contents(site)} == {"top", "a", "b", "d", "f", "helms"}
    assert admin.find(CONFIG_MAP, "data", "top")
    with pytest.raises(click.ClickException, match=r"not the file's to write, since .*Helm"):
        plugin.apply(text_of({"top": {"access": {"helms": access["old"]}}}))


def test_a_subnamespace_without_its_anchor_is_exported_as_it_is_and_can_be_given_one(site, plugin):
    plugin.apply(anchored := text_of({"top": {"children": {"a": {"retain": True}}}}))
    site.operator.delete(ANCHOR, "a", "top")
    site.sleep(2)
    assert "a: {anchor: false}" in (exported := plugin.export("top"))
    assert plugin.diff(exported) == "No differences.\n"
    assert "create its anchor" in plugin.apply(anchored)
    assert plugin.diff(anchored) == "No differences.\n"


def test_the_number_of_requests_does_not_grow_with_the_cluster(plugin):
    def tree(size, **changes):
        return text_of({"top": {"children": {f"n{number}": {} for number in range(size)} | changes}})

    counts = []
    for size in (3, 30):
        plugin.apply(tree(size))
        plugin.requests = 0
        plugin.diff(plugin.export())
        plugin.diff(tree(size, n0={"children": {"new": {}}}))
        counts.append(plugin.requests)
    assert counts[0] == counts[1]


def test_a_share_between_new_namespaces_is_foretold_and_arrives(site, plugin):
    def tree(*targets):
        certs = {"shares": {"ca": {"source": {"kind": "ConfigMap", "name": "ca"}, "to": {"namespaces": [*targets]}}}}
        a = {"policy": {"sharing": {"acceptFrom": ["certs"]}, "limits": {"maxDepth": 2}}, "children": {"b": {}}}
        return text_of({"top": {"children": {"a": a, "c": {"children": {"certs": certs}}}}})

    def foretold(text):
        return [(each["gained"], each["namespace"]) for each in json.loads(plugin.diff(text, "json"))["shared"]]

    assert foretold(tree("a")) == [(True, "a")]
    plugin.apply(tree("a"))
    site.operator.create(CONFIG_MAP, "ca", "certs", data={"k": "v"})
    site.sleep(5)
    assert site.operator.find(CONFIG_MAP, "ca", "a")
    assert parsed(plugin.export("top")).objects == parsed(tree("a")).objects
    assert foretold(tree("b")) == [(False, "a"), (True, "b")]


def test_lifetimes_are_kept_and_a_pruned_namespace_that_was_set_aside_comes_back(site, plugin):
    def tree(**children):
        return text_of({"top": {"policy": {"lifecycle": {"undoFor": "1h", "protect": "b"}}, "children": children}})

    plugin.apply(tree(a={"ttl": "3d"}, b={}))
    before = contents(site)
    assert "a: {ttl: 3d}" in plugin.export("top")
    assert plugin.diff(tree(a={"ttl": "72h"}, b={})) == "No differences.\n"
    assert '"b": never pruned, since it is protected' in plugin.apply(tree(), prune=True)
    assert parsed(plugin.export("top")).nodes.keys() == {"top", "b"}
    plugin.apply(tree(a={"ttl": "3d"}, b={}))
    assert contents(site) == before


def test_a_rendered_subnamespace_that_is_given_a_lifetime_really_expires(site, plugin):
    plugin.apply(text_of({"top": {}}))
    rendered = {f"{HNC}/movable": "true", f"{HNC}/deletion-policy": "Retain"}
    site.operator.create(ANCHOR, "a", "top", annotations=rendered)
    site.operator.create(ANCHOR, "b", "top", annotations=rendered | {f"{HNC}/ttl": "3d"})
    site.sleep(5)
    assert "b: {retain: true, ttl: 3d}" in (exported := plugin.export("top"))
    assert plugin.diff(exported) == "No differences.\n"
    plugin.apply(text_of({"top": {"children": {"a": {"ttl": "1m"}, "b": {"ttl": "3d"}}}}))
    assert "Retain" not in str(site.operator.list(ANCHOR, "top"))
    site.sleep(120)
    assert [name for name in "ab" if ("Namespace", "", name) in contents(site)] == ["b"]


def test_profiles_are_defined_chosen_and_foretold_and_their_objects_and_secrets_are_left_out(site, plugin):
    about = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "about"}, "data": {"at": "${path[1]}"}}
    staff = {"apiVersion": ROLE_BINDING.api_version, "kind": "RoleBinding", "metadata": {"name": "staff"}}
    key = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"k": "classified"}}
    prod = {"labels": {"stage": "prod"}, "objects": [{"object": about}, {"object": staff | binding("ann", "edit")}]}
    children = {"a": {"profiles": ["prod"]}, "b": {"full": True, "profiles": ["prod"]}, "c": {}}
    text = text_of({"top": {"children": children}}, profiles={"prod": prod, "keyed": {"objects": [{"object": key}]}})
    plan = plugin.diff(text, "json")
    made = {(each["namespace"], each["name"]) for each in json.loads(plan)["changes"] if "prod" in each["detail"]}
    assert {each for each in made if each[0]} == {(home, name) for home in "ab" for name in ("about", "staff")}
    plugin.apply(text)
    assert [name for name in "abc" if site.operator.find(CONFIG_MAP, "about", name)] == ["a", "b"]

    exported = plugin.export()
    assert "classified" not in plan + exported
    assert '# Left out: NamespaceProfile "keyed"' in exported
    assert parsed(exported).nodes == parsed(text).nodes
    assert [each.name for each in parsed(exported).objects] == ["prod"]
    assert plugin.diff(text) == plugin.diff(exported) == "No differences.\n"
    with pytest.raises(click.ClickException, match='no NamespaceProfile "prd"; did you mean "prod"'):
        plugin.apply(text_of({"top": {"profiles": ["prd"]}}))
    with pytest.raises(click.ClickException, match=r"org.yaml:8: .*nmespace"):
        parsed(text_of({}, profiles={"p": {"match": {"depth": 1}, "labels": {"k": "${nmespace}"}}}))
