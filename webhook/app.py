"""The routes, and the checks that each kind of change must pass, in order. The first denial is the answer."""

import fastapi

from shared.admission import core_specs
from shared.feed import Feed
from shared.kube.client import Client
from webhook.copies import bindings, clashes, configuration, kept, objects, removals
from webhook.features.baselines import BASELINE_ROUTES, check_binding_name
from webhook.features.history.witness import with_history
from webhook.features.lifecycle import undo
from webhook.features.lifecycle.lifetimes import check_lifetime, check_lodging
from webhook.features.lifecycle.rules import check_lifecycle
from webhook.features.mesh import check_mesh
from webhook.features.organisation import MOVE_ROUTE, await_move, check_move_request, explain_refused_move
from webhook.features.profiles import namespaces as profiles
from webhook.features.profiles.definitions import PROFILE_ROUTE
from webhook.features.quotas.allowances import check_arrival
from webhook.features.quotas.charges import CHARGE_ROUTE
from webhook.features.quotas.definitions import QUOTA_ROUTES
from webhook.features.quotas.generated import check_generated_quota
from webhook.features.quotas.limits import find_full_namespaces, has_quotas, read_quota_limits
from webhook.features.shares import SHARE_ROUTES, check_reflector
from webhook.features.tokens import TOKEN_ROUTE, warn_of_invalidation
from webhook.features.trust import TRUST_ROUTE, check_grants
from webhook.hierarchy import anchors, hierarchies, membership, moves, names, namespaces, orphans
from webhook.http.endpoint import answer_probe, build_app
from webhook.metadata import declarations, labelling
from webhook.policy import losses, policies, remits, restrictions, tree_limits, tree_rules
from webhook.runtime import shapes
from webhook.runtime.context import Checks, Context, Route

# Paths are matched in this order, so the busiest come first.
ROUTES: tuple[Route, ...] = (
    Route(core_specs.objects, objects.validate),
    CHARGE_ROUTE,  # quotas
    Route(core_specs.anchors, anchors.validate, shapes.ANCHOR),
    Route(core_specs.namespace_labels, labelling.mutate, shapes.ANY_SPEC),
    Route(core_specs.namespaces, namespaces.validate, shapes.ANY_SPEC),
    Route(core_specs.hierarchies, hierarchies.validate, shapes.HIERARCHY),
    Route(core_specs.configs, configuration.validate, shapes.CONFIG),
    Route(core_specs.policies, policies.validate, shapes.POLICY),
    Route(core_specs.ruled_kinds, remits.mutate, shapes.POLICY),
    Route(core_specs.bind_checks, bindings.mutate, shapes.RoleBinding),
    Route(core_specs.source_deletions, removals.warn_of_source, only_warns=True),
    Route(core_specs.kept_objects, kept.validate),
    Route(core_specs.probe, answer_probe),
    *QUOTA_ROUTES,  # quotas
    *BASELINE_ROUTES,  # baselines
    undo.POD_ROUTE,  # lifecycle
    PROFILE_ROUTE,  # profiles
    profiles.PROFILED_NAMESPACE_ROUTE,  # profiles
    TRUST_ROUTE,  # trust
    TOKEN_ROUTE,  # tokens
    *SHARE_ROUTES,  # shares
    MOVE_ROUTE,  # organisation
)
ROUTES = with_history(ROUTES)  # history

CHECKS = Checks(
    new_name=[tree_limits.check_new_name, names.check_reserved, names.check_namesake],
    anchor=[
        profiles.check_anchor,  # profiles
        undo.check_anchor,  # lifecycle
        check_lifetime,  # lifecycle
        check_move_request,  # organisation
        explain_refused_move,  # organisation
    ],
    # Consent comes first, since the other denials name namespaces that the caller may not be allowed to see.
    parent=[
        moves.check_consents,
        membership.check_leaving,
        moves.check_founding,
        undo.check_move,  # lifecycle
    ],
    move=[
        moves.check_destination,
        losses.check_lost_limits,
        losses.check_lost_ancestors,
        names.check_arriving_names,
        moves.check_loose_members,
        check_lodging,  # lifecycle
    ],
    outcome=[
        tree_limits.check_names,
        restrictions.check_change,
        declarations.check_overridden_keys,
        clashes.check_overwrites,
        removals.warn_of_outcome,
        check_arrival,  # quotas
    ],
    placement=[
        profiles.check_placement,  # profiles
    ],
    move_warnings=[
        warn_of_invalidation,  # tokens
    ],
    deletion=[
        orphans.check_orphaning,
        restrictions.check_deletion,
        undo.check_direct_deletion,  # lifecycle
    ],
    anchor_deletion=[
        undo.check_anchor_deletion,  # lifecycle
        await_move,  # organisation
    ],
    object=[
        check_binding_name,  # baselines
        check_generated_quota,  # quotas
        objects.check_propagation,
    ],
    policy=[
        policies.check_faults,
        check_mesh,  # mesh
        check_reflector,  # shares
        policies.check_locks,
        check_grants,  # trust
        tree_rules.check_rules,
        check_lifecycle,  # lifecycle
        policies.check_terminating,
        restrictions.check_policy,
        profiles.check_policy,  # profiles
    ],
    limits=[
        read_quota_limits,  # quotas
    ],
    full_namespaces=[
        find_full_namespaces,  # quotas
    ],
    enabled={
        "quotas": has_quotas,  # quotas
    },
)


def create_app(feed: Feed, client: Client, *, namespace: str, own_users: frozenset[str]) -> fastapi.FastAPI:
    return build_app(ROUTES, Context(feed, client, namespace, CHECKS), own_users)
