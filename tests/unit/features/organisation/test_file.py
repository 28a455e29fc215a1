"""The file's form, the mistakes in it, and the commands that need no cluster."""

import io
import json
import re

import pytest
import yaml

from cli.plugin.features.organisation import file, report
from cli.plugin.features.organisation.syntax import MOST_ALIASES, MOST_BYTES, MOST_DEPTH
from cli.plugin.features.organisation.wording import differences
from cli.plugin.main import run
from tests.support import ROOT
from tests.support.organisation import HEAD, parsed, text_of

pytestmark = pytest.mark.all_features

EXAMPLE = ROOT / "manifests/examples/organisation.yaml"
AMBIGUOUS = ("no", "y", "on", "0123", "1e3", "null", "123", "0x1f", "0o17", "true", "2026-01-01")


@pytest.fixture(autouse=True)
def no_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hns(capsys, tmp_path):
    def call(*arguments, given=None):
        if given is not None:
            (tmp_path / "org.yaml").write_bytes(given if isinstance(given, bytes) else given.encode())
        return run(arguments), *capsys.readouterr()

    return call


def rewritten(text):
    organisation = parsed(text)
    return file.write(organisation, organisation.tops)


def test_sixty_teams_with_prod_and_dev_fit_in_about_400_lines():
    teams = {
        name: {
            "labels": {"example.com/team": name, "example.com/cost-centre": "cc-1234"},
            "access": {f"{name}-admins": {"clusterRole": "admin", "groups": [f"{name}-developers"]}},
            "quotas": {"budget": {"hard": {"requests.cpu": "20", "requests.memory": "64Gi", "pods": "100"}}},
            "children": {f"{name}-{stage}": {"labels": {"example.com/stage": stage}} for stage in ("prod", "dev")},
        }
        for name in (f"payments-{number}" for number in range(60))
    }
    lines = rewritten(text_of({"acme": {"children": teams}})).splitlines()
    assert len(lines) <= 430
    assert max(map(len, lines)) <= 120


@pytest.mark.parametrize("word", AMBIGUOUS)
def test_what_yaml_takes_for_something_else_is_refused_bare_and_exported_in_quotes(hns, word):
    for body in (f"  {word}: {{}}\n", f"  a: {{labels: {{k: {word}}}}}\n"):
        code, _, errors = hns("render", "-f", "org.yaml", given=f"{HEAD}namespaces:\n{body}")
        assert (code, errors) == (
            1,
            f'Error: org.yaml:4: YAML does not read {word} as text; write it in quotes, as "{word}"\n',
        )
    text = f'{HEAD}namespaces:\n  "{word}": {{labels: {{k: "{word}"}}}}\n'
    assert rewritten(text) == text
    assert next(yaml.safe_load_all(hns("render", "-f", "org.yaml", given=text)[1]))["metadata"]["name"] == word


@pytest.mark.parametrize(
    "text", ["a: b", "\x1b[31m", "one\ntwo", "# no", "*x", "é\u202e", " a ", "", "a?b", "{x}", "\x85"]
)
def test_any_text_survives_an_export_and_cannot_act_on_a_terminal(text):
    exported = rewritten(text_of({"a": {"annotations": {"note": text}}}))
    assert parsed(exported).nodes["a"].annotations == {"note": text}
    assert exported.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("  a:\n    childern: {}", 5, 'did you mean "children"?'),
        ("  a:\n    access:\n      x: {clusterrole: admin}", 6, 'did you mean "clusterRole"?'),
        ("  a:\n    policy: {tokens: {mode: Audid}}", 5, 'did you mean "Audit"?'),
        ("  a:\n    quotas:\n      q:\n        hard:\n          requests.cpus: 1", 8, 'did you mean "requests.cpu"?'),
        ("  a:\n    quotas:\n      q:\n        hard:\n          pods: many", 8, "not a quantity"),
        ("  a:\n    quotas: {q: {hard: {pods: 010}}}", 5, "does not read 010 as text"),
        ("  a:\n    policy: {limits: {maxDepth: 010}}", 5, "takes a whole number"),
        ("  a:\n    policy:\n      limits:\n        namePattern: '('", 7, "RE2"),
        ("  a: {}\n  b: {}\n  a: {}", 6, '"a" is given twice, first on line 4'),
        ("  a:\n    children: {c: {}}\n  b:\n    children: {c: {}}", 7, '"c" is given twice, first on line 5'),
        ("  a:\n    labels: {k: v}\n    labels: {k: w}", 6, "given twice"),
        ("  Team_A: {}", 4, "cannot be the name of a namespace"),
        ("  a:\n    labels:\n      k: not valid", 6, "cannot be a label's value"),
        ("  a:\n    labels:\n      k:", 6, "a value is missing"),
        ("  a: {cascade: yes}", 4, "takes true or false"),
        ("  a: {children: [b]}", 4, "takes keys with values, such as {web: {}"),
        ("  a: {quotas: {pods: 10}}", 4, "its keys are hard, scopeSelector"),
        ("  a: {retain: true}", 4, "full namespace"),
        ("  a: {}\n  b: {parent: a}", 5, "put this in its children"),
        ("  a:\n    access:\n      x: {users: [ann]}", 6, "exactly one of clusterRole and role"),
        ("  a:\n    access:\n      x:\n        role: r\n        propagate: {select: '=='}", 8, "not a label selector"),
        ("  a:\n\tlabels: {}", 5, "not YAML"),
        ("  a: !!python/object:os.system {}", 4, "tag"),
        ("  a: &a {children: {b: *a}}", 4, "refers to nothing"),
        ("  a: {}\n---\nkind: Other", 5, "second document"),
    ],
)
def test_a_mistake_is_reported_with_its_line_before_any_connection(hns, body, line, cause):
    code, output, errors = hns("apply", "-f", "org.yaml", given=f"{HEAD}namespaces:\n{body}\n")
    assert (code, output) == (1, "")
    assert errors.startswith(f"Error: org.yaml:{line}: ")
    assert cause in errors


def test_several_mistakes_get_a_line_each(hns):
    errors = hns("diff", "-f", "org.yaml", given=f"{HEAD}namespaces:\n  a: {{lables: {{}}}}\n  no: {{}}\n")[2]
    assert re.findall(r"^Error: org.yaml:(\d+)", errors, re.MULTILINE) == ["4", "5"]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
DEEP = f"{HEAD}namespaces: " + "".join(f"{{n{n}: {{children: " for n in range(101)) + "{}" + "}}" * 101


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        pytest.param(b"#" * (MOST_BYTES + 1), "larger than 8 MiB", id="size"),
        pytest.param("[" * 300 + "]" * 300, f"more than {MOST_DEPTH} levels", id="nesting"),
        pytest.param("[" * 1_000_000, "org.yaml:1: ", id="endless-nesting"),
        pytest.param(DEEP, "more than 100 levels", id="levels"),
        pytest.param(LAUGHS, "with its aliases", id="expansion"),
        pytest.param(f"[&a {'x' * 100_000}{', *a' * 100}]", "with its aliases", id="long-alias"),
        pytest.param(f"[&a x{', *a' * (MOST_ALIASES + 1)}]", "10,000 aliases", id="aliases"),
        pytest.param("# nothing\n", "empty", id="empty"),
        pytest.param(b"a: b\nc: \xff\n", "org.yaml:2: this is not text", id="bytes"),
    ],
)
def test_limits(hns, given, cause):
    code, _, errors = hns("render", "-f", "org.yaml", given=given)
    assert code == 1
    assert cause in errors


def test_aliases_and_merges_save_repetition():
    body = "  a: &team {cascade: true, labels: {k: v}}\n  b: {<<: *team, cascade: false}\n  c:\n"
    nodes = parsed(f"{HEAD}namespaces:\n{body}").nodes
    assert [(each.cascade, each.labels) for each in nodes.values()] == [
        (True, {"k": "v"}),
        (False, {"k": "v"}),
        (False, {}),
    ]


def test_crlf_a_byte_order_mark_and_standard_input_read_like_a_clean_file(hns, monkeypatch):
    clean = EXAMPLE.read_text()
    expected, windows = hns("render", "-f", "org.yaml", given=clean), clean.replace("\n", "\r\n")
    assert expected[0] == 0
    for given in (windows.encode(), windows.encode("utf-8-sig"), windows.encode("utf-16")):
        assert hns("render", "-f", "org.yaml", given=given) == expected
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(clean.encode())))
    assert hns("-f", "-", "render") == expected


@pytest.mark.parametrize(
    "typed", ["", "-f", "-f absent.yaml", "-f org.yaml", "-f org.yaml -o html", "-f org.yaml --nope"]
)
def test_diff_exits_2_on_any_error_of_usage_or_connection(hns, typed):
    code, output, errors = hns("diff", *typed.split(), given=EXAMPLE.read_text())
    assert (code, output, errors[:6]) == (2, "", "Error:")


def test_the_published_schema_is_the_one_that_the_plugin_reads_by(hns):
    published = (ROOT / "manifests/organisation.schema.json").read_text()
    assert hns("export", "--schema") == (0, published, "")
    schema = json.loads(published)
    assert set(re.findall(r'"#/\$defs/(\w+)"', published)) == schema["$defs"].keys()
    assert {"access", "quotas", "policy", "children"} <= schema["$defs"]["Namespace"]["properties"].keys()


@pytest.mark.parametrize(("isolation", "due"), [({}, [None, None]), ({"requireParent": {}}, ["top", "true"])])
def test_render_names_a_full_childs_parent_where_the_file_requires_one(hns, isolation, due):
    given = text_of({"top": {"children": {"dev": {"full": True}}}}, clusterPolicy={"isolation": isolation})
    items = yaml.safe_load_all(hns("render", "-f", "org.yaml", given=given)[1])
    top, dev = (each["metadata"]["annotations"] for each in items if each["kind"] == "Namespace")
    assert [dev.get(f"hnc.x-k8s.io/{key}") for key in ("parent", "movable")] == due
    assert "hnc.x-k8s.io/parent" not in top


def test_render_puts_parents_before_children_limits_before_both_and_access_last(hns, tmp_path):
    team = {"access": {"x": {"clusterRole": "admin"}}, "quotas": {"q": {}}, "children": {"dev": {"full": True}}}
    given = text_of({"top": {"children": {"team": team}}}, clusterPolicy={})
    items = list(yaml.safe_load_all(hns("render", "-f", "org.yaml", given=given)[1]))
    waves = [(int(each["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"]), each["kind"]) for each in items]
    assert waves == [
        (-299, "ClusterPolicy"),
        *((-298, kind) for kind in ("Namespace", "HierarchyConfiguration")),
        (-296, "SubnamespaceAnchor"),
        (-295, "HierarchicalResourceQuota"),
        *((-294, kind) for kind in ("Namespace", "HierarchyConfiguration")),
        (-1, "RoleBinding"),
    ]
    assert items[3]["metadata"]["annotations"]["hnc.x-k8s.io/deletion-policy"] == "Retain"
    assert items[1]["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled"

    def in_folders():
        assert hns("render", "-f", "org.yaml", "--directory", "out")[0] == 0
        return {each.parent.name: list(yaml.safe_load_all(each.read_text())) for each in tmp_path.glob("out/*/*.yaml")}

    stages = in_folders()
    assert [
        item for name in ("cluster", "level-0", "level-1", "limits", "level-2", "access") for item in stages[name]
    ] == items
    (tmp_path / "org.yaml").write_text(text_of({"top": {}}))
    assert [name for name, held in in_folders().items() if held] == ["level-0"]


@pytest.mark.parametrize(
    ("lifecycle", "refused"),
    [
        pytest.param(None, "ac", id="a-ttl"),
        pytest.param({"undoFor": "1h"}, "ac", id="no-rule-on-lifetimes"),
        pytest.param({"defaultTTL": "1d"}, "acdf", id="a-default"),
        pytest.param({"maxTTL": "7d", "protect": "d"}, "abcf", id="a-maximum"),
    ],
)
def test_render_refuses_a_lifetime_that_would_delete_nothing(hns, lifecycle, refused):
    children = {"a": {"ttl": "3d"}, "b": {"ttl": "forever"}, "c": {"ttl": "3d", "retain": True}, "d": {}}
    children |= {"e": {"retain": True}, "full": {"full": True, "children": {"f": {}}}}
    given = text_of({"top": {"children": children} | ({"policy": {"lifecycle": lifecycle}} if lifecycle else {})})
    code, output, errors = hns("render", "-f", "org.yaml", given=given)
    named = re.findall(r'org.yaml:\d+: .*"(.)" (?:has a ttl|a lifetime), which cannot be rendered', errors)
    assert (code, output, "".join(named)) == (1, "", refused)


def test_users_text_stays_text_in_markdown():
    from markdown_it import MarkdownIt

    hostile = "````\n# <img src=x> [a](b) @all \x1b[2J"
    lines = report.markdown(["1 to create.", "Create:", f"  + {hostile}", f"  {hostile}", "Access:", "  ````"])
    tokens = MarkdownIt().parse("\n".join(map(report.plain, lines)))
    assert [each.content for each in tokens if each.type == "inline"] == ["**1 to create.**", "Create", "Access"]
    assert [each.content.count("<img") for each in tokens if each.type == "fence"] == [2, 0]
    assert len("\n".join(report.markdown(["Many.", "Create:", *["  + a namespace"] * 9000]))) < 65_536


def test_a_difference_names_an_embedded_object_and_never_quotes_it():
    old, new = (
        {"objects": [{"object": {"kind": "Secret", "metadata": {"name": "s"}, "data": {"k": v}}}]} for v in "ab"
    )
    assert differences(old | {"hard": {"pods": 1}}, new | {"hard": {"pods": 2}}) == [
        "objects +Secret/s, -Secret/s",
        "hard.pods 1 -> 2",
    ]
