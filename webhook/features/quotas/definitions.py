"""Checks on HierarchicalResourceQuotas."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress

from shared.admission.features.quotas import quota_allowances, quota_definitions, quota_quantities
from shared.api import keys
from shared.api.names import quote
from shared.api.quantity import Amounts, show, show_all
from shared.api.resource import QUOTAS, RESOURCE_QUOTAS, Json
from shared.feed.features.quotas import QuotaFeed
from shared.forest.features.quotas.estimates import counted_kind, least_usage
from shared.forest.features.quotas.model import Quota, Quotas
from shared.kube.client import Query
from shared.kube.errors import ApiError, KubeError
from webhook.features.quotas.allowances import check_new_limits, guard
from webhook.runtime import Approval, Context, Denial, Request, Route
from webhook.runtime.shapes import Shape, Specified, check_shape

_FIELD = ".spec.hard"
_MOST_WARNINGS = 10
_COUNTING_SECONDS = 2


class _ScopeRequirement(Shape):
    scope_name: str = ""
    operator: str = ""
    values: list[str] | None = None


class _ScopeSelector(Shape):
    match_expressions: list[_ScopeRequirement] | None = None


class _QuotaSpec(Shape):
    hard: Json | None = None
    scopes: list[str] | None = None
    scope_selector: _ScopeSelector | None = None


QUOTA_SHAPE = Specified[_QuotaSpec]


async def screen(context: Context, request: Request) -> None:
    """Refuse an unreadable quantity before the schema does, since the schema can only quote a pattern."""
    try:
        check_shape(QUOTA_SHAPE, request)
    except Denial:
        return  # Schema validation reports a field of the wrong type well enough.
    if context.feed.feature(QuotaFeed) and (quota := _changed(request)):
        _check_quantities(quota)


async def validate(context: Context, request: Request) -> Approval | None:
    if not (feed := context.feed.feature(QuotaFeed)) or not (quota := _changed(request)):
        return None
    _check_quantities(quota)
    await _try_as_resource_quota(context, quota)
    model = feed.model
    warnings = [*_above_ancestors(model, quota), *_below_usage(quota, await _usage(context, model, quota))]
    await check_new_limits(context, request, feed, quota)
    return Approval(warnings=warnings[:_MOST_WARNINGS])


def _changed(request: Request) -> Quota | None:
    if not request.new or request.keeps_spec:
        return None
    return Quota.read(request.new | {"metadata": request.metadata | {"namespace": request.namespace}})


def _check_quantities(quota: Quota) -> None:
    if causes := [(_FIELD, f"{quote(resource)}: {cause}") for resource, cause in quota.flaws]:
        raise Denial.invalid(QUOTAS.kind, quota.name, causes[:20])


async def _try_as_resource_quota(context: Context, quota: Quota) -> None:
    """Leave it to the API server to say which resources and scopes go together."""
    name = f"hnc-x-k8s-io-hrq-validating-rq-{secrets.token_hex(10)}"
    spec: Json = {"hard": show_all(quota.hard), "scopeSelector": quota.scope}
    metadata = {"name": name, "namespace": quota.namespace, "annotations": {keys.NONE: "true"}}
    try:
        await context.client.create(RESOURCE_QUOTAS, {"metadata": metadata, "spec": spec}, dry_run=True)
    except ApiError as error:
        if error.code >= 500 or error.code == 429:
            raise  # That says nothing about the quota.
        # Exceeding a limit on the number of ResourceQuotas shows that this one passed validation.
        if error.code != 403 or "exceeded quota" not in error.message:
            complaint = error.message.removeprefix(f'ResourceQuota "{name}" is invalid: ').replace(f' "{name}"', "")
            raise Denial.invalid(QUOTAS.kind, quota.name, [(_FIELD, complaint.replace(name, quota.name))]) from None


def _above_ancestors(model: Quotas, quota: Quota) -> Iterator[str]:
    above = [
        q for q in model.binding(quota.namespace) if q.namespace != quota.namespace and q.scope in (None, quota.scope)
    ]
    for resource, limit in sorted(quota.hard.items()):
        if tighter := [other for other in above if other.hard.get(resource, limit) < limit]:
            other = min(tighter, key=lambda each: each.hard[resource])
            yield (
                f"{resource}: {show(limit, resource)} is above the {show(other.hard[resource], resource)} of quota "
                f"{quote(other.name, 40)} in ancestor {quote(other.namespace)}, which still applies"
            )


def _below_usage(quota: Quota, used: Amounts) -> Iterator[str]:
    for resource, limit in sorted(quota.hard.items()):
        if used.get(resource, 0) > limit:
            yield (
                f"{resource}: {show(limit, resource)} is below the current usage of {show(used[resource], resource)}; "
                "nothing is evicted, but none can be added or replaced"
            )


async def _usage(context: Context, model: Quotas, quota: Quota) -> Amounts:
    """Use the usage that ResourceQuotas report. For other resources, count objects until a short timeout."""
    reported = model.used(quota)
    uncounted = quota.hard.keys() - model.used_in(quota.namespace, quota.generated_name).keys()
    counted: Counter[str] = Counter()
    if uncounted and not quota.scope:
        with suppress(TimeoutError, KubeError):
            async with asyncio.timeout(_COUNTING_SECONDS):
                await _count(context, model.members(quota.namespace), set(map(counted_kind, uncounted)), counted)
    return reported | {resource: max(reported[resource], counted[resource]) for resource in uncounted}


async def _count(
    context: Context, namespaces: list[str], kinds: Collection[tuple[str, str]], counted: Counter[str]
) -> None:
    catalogue = await context.feed.kinds.read_catalogue()
    for group, plural in kinds:
        if (served := catalogue.find(group, plural)) and served.resource.namespaced:
            whole = plural in ("pods", "persistentvolumeclaims")
            for namespace in namespaces:
                async for page in context.client.pages(served.resource, Query(namespace, metadata_only=not whole)):
                    for item in page["items"]:
                        counted.update(least_usage(group, plural, item))


QUOTA_ROUTES = (
    Route(quota_definitions, validate, QUOTA_SHAPE),
    Route(quota_quantities, screen),
    Route(quota_allowances, guard, QUOTA_SHAPE),
)
