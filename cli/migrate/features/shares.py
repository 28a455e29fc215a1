"""`hedgerow migrate --from reflector`: the plan as comments, and the consents as manifests."""

from argparse import Namespace
from collections.abc import Callable, Iterator

from cli.install.errors import InstallError
from cli.install.helm.text import to_yaml
from cli.plugin.dry_run.visibility import ask_settings
from cli.plugin.render.grouping import grouped
from shared.api import keys, unpropagated
from shared.api.features.shares import SHAREABLE
from shared.api.names import quote
from shared.api.resource import ANCHORS, CLUSTER_POLICIES, HIERARCHIES, NAMESPACE_POLICIES, NAMESPACES, SECRETS
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.migration import Migration, consent_manifests, plan_migration
from shared.forest.features.shares.offers import Ref
from shared.forest.features.shares.supplies import why_barred
from shared.forest.policy.policies import Policy
from shared.forest.scope import Scope
from shared.kube.client import Client, Query
from shared.preview.reading import read_cluster

_NEXT = (
    "Nothing was written. Remove any consent that you do not want, and apply the rest with",
    "  kubectl apply --server-side --force-conflicts --field-manager=from-reflector -f FILE",
    "A new namespace needs a consent at or above it. A new subnamespace is matched by no pattern",
    "but .* until it is listed in trustedNamespaces. A Share with subtrees needs no such list.",
)


async def plan_from_reflector(client: Client, _: Namespace, say: Callable[[str], None]) -> None:
    if not (told := await ask_settings(client, ["default"])):
        raise InstallError("Hedgerow does not answer, so it is not known which namespaces it manages; install it first")
    snapshot = await read_cluster(client, only=())
    for kind in (NAMESPACES, HIERARCHIES, ANCHORS, NAMESPACE_POLICIES, CLUSTER_POLICIES):
        if cause := snapshot.unread.get((kind.name, "")):
            raise InstallError(f"cannot list {kind.name}, so what would change is not known: {cause}")
    items = (item for kind in (NAMESPACE_POLICIES, CLUSTER_POLICIES) for item in snapshot.items(kind))
    named = (item for item in items if item["metadata"]["name"] in (keys.POLICY_NAME, keys.CLUSTER_POLICY_NAME))
    policies = {policy.origin: policy for policy in map(Policy.read, named)}
    migration = plan_migration(snapshot.forest(told.scope), policies, *await _read_objects(client, told.scope))
    say("".join(f"# {line}".rstrip() + "\n" for line in (*_lines(migration), *_NEXT)) + "---")
    say(to_yaml(*consent_manifests(migration, policies)).rstrip("\n"))


async def _read_objects(client: Client, scope: Scope) -> tuple[dict[Ref, Held], dict[Ref, str]]:
    """Read no data. The metadata does not show a Secret's type, so the types that are never shared are not listed."""
    held, barred = {}, {}
    for kind, resource in SHAREABLE.items():
        types = ",".join(f"type!={each}" for each in unpropagated.SECRET_TYPES) if resource == SECRETS else ""
        async for page in client.pages(resource, Query(fields=types, metadata_only=True)):
            for item in page["items"]:
                place = Ref(kind, item["metadata"]["namespace"], item["metadata"]["name"])
                held[place] = Held.read(resource, item)
                if held[place].offer and (why := why_barred(resource, item, scope)):
                    barred[place] = why
    return held, barred


def _lines(migration: Migration) -> Iterator[str]:
    sections = {
        "Taken over in place": migration.taken_over,
        "Created": migration.created,
        "Kept out by an object of the same name": migration.clashing,
    }
    for heading, pairs in sections.items():
        yield from [f"{heading}:"] if pairs else []
        for source, places in sorted(grouped((source, place) for place, source in pairs).items()):
            yield f"  From {source.kind} {quote(source.path)}:"
            yield from (f"    {quote(place.path)}" for place in places)
    if migration.left_alone:
        yield "Left alone, and not kept up to date:"
        yield from (f"  {place.kind} {quote(place.path)}: {why}" for place, why in migration.left_alone.items())
    if not (migration.left_alone or any(sections.values())):
        yield "No Secret or ConfigMap is mirrored by Reflector's annotations."
    yield ""
