"""The core's webhook specs. Where HNC has a path, it is kept, so that HNC's webhook configurations work unchanged.

Many checks are registered twice, with complementary conditions. What a tree depends on fails closed and the rest
fails open, so a healthy system checks everything and an outage blocks only changes to trees.
"""

from shared.admission import cel, spec
from shared.admission.spec import WRITES, Options, Webhook, Webhooks, WebhookSpec, included, label, rule, rules_for
from shared.api import keys
from shared.api.resource import ANCHORS, CLUSTER_POLICIES, CONFIGS, HIERARCHIES, NAMESPACE_POLICIES, ROLE_BINDINGS
from shared.forest.feature_list import CLAIMANTS

COPIES = f"objects.{keys.GROUP}"
SCALE = f"scale.{COPIES}"
SUBRESOURCES = f"subresources.{COPIES}"
SOURCES = f"sources.{COPIES}"
LEAF_SOURCES = f"leaf-sources.{COPIES}"
LOCAL_SOURCES = f"local-sources.{COPIES}"
SOURCE_DELETIONS = f"source-deletions.{COPIES}"
KEPT = f"kept.{COPIES}"
KEPT_SCALE = f"scale.{KEPT}"
NEW_ROOTS = f"new-roots.{keys.GROUP}"

# Denies everything, and is registered only for the length of a probe. HNC lacks it, so a denial shows who answers.
probe = WebhookSpec("/probe", is_mutating=False, webhooks=lambda _: ())


@spec.validating("/validate-hnc-x-k8s-io-v1alpha2-hierarchyconfigurations")
def hierarchies(_: Options) -> Webhooks:
    yield Webhook(HIERARCHIES.name, rules_for(HIERARCHIES), cel.NOT_TEARDOWN)


@spec.validating("/validate-hnc-x-k8s-io-v1alpha2-subnamespaceanchors")
def anchors(_: Options) -> Webhooks:
    yield Webhook(ANCHORS.name, rules_for(ANCHORS), cel.NOT_TEARDOWN)


@spec.validating("/validate-hnc-x-k8s-io-v1alpha2-hncconfigurations")
def configs(_: Options) -> Webhooks:
    yield Webhook(CONFIGS.name, rules_for(CONFIGS), cel.NOT_TEARDOWN)


@spec.validating("/validate-v1-namespace")
def namespaces(options: Options) -> Webhooks:
    # The two subresources can change labels and annotations too.
    rules = [rule("", ["namespaces", "namespaces/finalize", "namespaces/status"], spec.WRITES_AND_DELETES)]
    matters = cel.NOT_TEARDOWN | {"changes-metadata": cel.namespace_request_matters()}
    touches_tree = cel.namespace_request_touches_tree(options.scope)
    in_tree, elsewhere = matters | {"touches-a-tree": touches_tree}, matters | {"touches-no-tree": f"!{touches_tree}"}
    yield Webhook(f"namespaces.{keys.GROUP}", rules, in_tree, spec.not_excluded(options.scope))
    yield Webhook(f"other-namespaces.{keys.GROUP}", rules, elsewhere, namespaces=[], fails_open=True)
    # The controller gives this one its rule only while the ClusterPolicy requires a parent.
    scope = options.scope
    yield Webhook(NEW_ROOTS, (), {"managed": cel.namespace_is_managed(scope), "is-a-root": cel.new_root_matters(scope)})


@spec.validating("/validate-objects")
def objects(options: Options) -> Webhooks:
    """These have no rules here, since the controller sets them to the kinds that propagate."""
    managed = included(options.scope)
    yield Webhook(COPIES, (), cel.NOT_TEARDOWN, managed, [label(keys.INHERITED_FROM, "Exists")])
    yield Webhook(SCALE, namespaces=managed)  # A Scale lacks its object's labels, so copies cannot be selected.
    yield Webhook(SUBRESOURCES, (), {"changes-more-than-status": cel.subresource_request_matters()}, managed)

    parents, leaves = ([*managed, label(keys.HAS_CHILDREN, operator)] for operator in ("Exists", "DoesNotExist"))
    sources = [label(keys.INHERITED_FROM, "DoesNotExist")]
    matters, local = cel.source_request_matters(), cel.source_never_propagates(options.scope)
    yield Webhook(SOURCES, (), {"changes-metadata": f"{matters} && !{local}"}, parents, sources)
    yield Webhook(LOCAL_SOURCES, (), {"changes-metadata": f"{matters} && {local}"}, parents, sources, fails_open=True)
    yield Webhook(LEAF_SOURCES, (), {"changes-metadata": matters}, leaves, sources, fails_open=True)


@spec.validating("/validate-kept-objects")
def kept_objects(options: Options) -> Webhooks:
    """The controller sets its rules to the kinds that claimants keep."""
    conditions = cel.NOT_TEARDOWN | {"changes-more-than-status": cel.kept_request_matters()}
    yield Webhook(KEPT, (), conditions, spec.not_excluded(options.scope), [label(keys.KEPT_BY, "Exists")])
    # A Scale has no labels, so failing closed would stop every autoscaler. The controller undoes what slips through.
    yield Webhook(KEPT_SCALE, namespaces=included(options.scope), fails_open=True)


@spec.validating("/warn-source-deletion")
def source_deletions(options: Options) -> Webhooks:
    """This only warns, so it fails open, and is not called for Kubernetes' own controllers or a whole collection."""
    parents = [*included(options.scope), label(keys.HAS_CHILDREN, "Exists")]
    controllers = "'^system:(serviceaccount:kube-system:|[a-z]+-controller-manager$)'"
    heard = {"has-a-reader": f"has(request.name) && !request.userInfo.username.matches({controllers})"}
    sources = [label(keys.INHERITED_FROM, "DoesNotExist")]
    yield Webhook(SOURCE_DELETIONS, (), heard, parents, sources, fails_open=True, timeout=1)


@spec.validating("/validate-policies")
def policies(_: Options) -> Webhooks:
    for kind in (CLUSTER_POLICIES, NAMESPACE_POLICIES):
        yield Webhook(kind.name, rules_for(kind), cel.NOT_TEARDOWN | {"changes-spec": cel.CHANGES_POLICY})


@spec.mutating("/mutate-namespace")
def namespace_labels(options: Options) -> Webhooks:
    rules = [rule("", ["namespaces"], WRITES)]
    conditions = {"managed": cel.namespace_is_managed(options.scope), "lacks-labels": cel.lacks_metadata(options.scope)}
    yield Webhook(f"namespacelabel.{keys.GROUP}", rules, conditions, fails_open=True, reinvoke=True)


@spec.mutating("/mutate-policy")
def ruled_kinds(_: Options) -> Webhooks:
    conditions = {"changes-propagation": cel.CHANGES_PROPAGATION}
    yield Webhook(f"ruled-kinds.{keys.POLICY_GROUP}", rules_for(NAMESPACE_POLICIES, WRITES), conditions, reinvoke=True)


@spec.mutating("/mutate-rolebinding")
def bind_checks(options: Options) -> Webhooks:
    """Only Hedgerow may create a binding with a claimant's label, so selectors spare those creates the conditions.

    A binding can keep such a label when it is orphaned, so updates have webhooks of their own that select by less.
    """
    managed, claims = included(options.scope), cel.claims_bind_right()
    # A namespace outside any tree can lack the included label during an outage.
    anywhere = spec.not_excluded(options.scope)
    local = {"has-local-names": cel.binding_request_matters(), "claims-none": f"!{claims}"}
    for prefix, operation, marks in (("", "CREATE", {each.label for each in CLAIMANTS}), ("changed-", "UPDATE", set())):
        rules = rules_for(ROLE_BINDINGS, [operation])
        sources = [label(key, "DoesNotExist") for key in (keys.INHERITED_FROM, *sorted(marks))]
        # In this order, or the annotation that the second adds would trigger the first.
        yield Webhook(f"{prefix}bind-claims.{keys.GROUP}", rules, {"claims-the-right": claims}, anywhere, sources)
        yield Webhook(f"{prefix}bindings.{keys.GROUP}", rules, local, managed, sources, fails_open=True)
