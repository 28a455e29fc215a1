"""`profile render`: runs the controller's own decisions on profiles that are not in the cluster yet."""

from collections.abc import Iterable
from dataclasses import replace

import click
import orjson

from cli.install.errors import InstallError
from cli.install.loading import read_documents
from cli.plugin.explain.policies import PolicyView
from cli.plugin.render.terminal import warn
from cli.plugin.runtime.output import as_list, serialise
from cli.plugin.runtime.session import Session, attempting, require_namespace
from shared.api import keys
from shared.api.features.profiles import PROFILES
from shared.api.names import is_dns_subdomain, quote
from shared.api.policies import Fault
from shared.api.resource import NAMESPACES, Json
from shared.forest.features.profiles.matching import Profile, Site
from shared.forest.features.profiles.objects import Furnishing, furnishing, kinds_in
from shared.forest.features.profiles.state import state_of
from shared.forest.ownership import Claims
from shared.kube.discovery import Discovery
from shared.live.features.profiles import TemplateChecker


def read_profiles(file: str) -> list[Profile]:
    """Other kinds in the file are passed over."""
    try:
        documents = orjson.loads(orjson.dumps(read_documents(file), option=orjson.OPT_NON_STR_KEYS))
    except InstallError as error:
        raise click.ClickException(str(error)) from None
    except orjson.JSONEncodeError:
        raise click.ClickException(f"{quote(file)} holds a value that JSON cannot express") from None
    maps = [each for each in documents if isinstance(each, dict)]
    maps += [
        item for each in maps if isinstance(each.get("items"), list) for item in each["items"] if isinstance(item, dict)
    ]
    profiles: dict[str, Profile] = {}
    for item in (each for each in maps if each.get("kind") == PROFILES.kind):
        name = item["metadata"].get("name") if isinstance(item.get("metadata"), dict) else None
        if not (isinstance(name, str) and is_dns_subdomain(name)) or name in profiles:
            raise click.ClickException(f"each {PROFILES.kind} in {quote(file)} needs a valid metadata.name of its own")
        if "spec" not in item:
            raise click.ClickException(f"{PROFILES.kind} {quote(name)} has no spec")
        profiles[name] = Profile.read(item)
        _refuse(profiles[name], profiles[name].faults)
    if not profiles:
        raise click.ClickException(f"{quote(file)} holds no {PROFILES.kind}")
    return list(profiles.values())


def _refuse(profile: Profile, faults: Iterable[Fault]) -> None:
    if listed := "; ".join(f"{field}: {problem}" for field, problem in faults):
        raise click.ClickException(f"{profile} is invalid: {listed}")


async def show(session: Session, profiles: list[Profile], output: str) -> None:
    client, name = session
    await require_namespace(client, name)
    view, checker = PolicyView(client), TemplateChecker(client)
    await view.read(name)
    with attempting("look up the profiles' kinds"):
        catalogue = await Discovery(client).read()
        for profile in profiles:
            _refuse(profile, await checker.faults(catalogue, profile))
    if not (forest := view.forest()).exists(name):
        raise click.ClickException(f"namespace {quote(name)} is not managed, so no profile applies to it")
    site = Site.named(forest, name)
    for profile in (each for each in profiles if not each.why_applies(site)):
        warn(f"Warning: {profile} does not match {quote(name)}. This is what it would make if it were chosen")
    # As if nothing had been created yet.
    notes = {
        keys.PROFILES: ",".join(each.name for each in profiles),
        keys.PROFILE_STATE: str(site.state._replace(created=frozenset())),
    }
    stored = forest.namespaces[name]
    forest.put_namespace(name, replace(stored, annotations={**stored.annotations, **notes}))
    plan = furnishing(Claims(profiles), forest, name, kinds_in(catalogue, profiles))
    manifests = [*_namespace(plan), *(item.manifest(name) for item in plan.items)]
    if output:
        click.echo(serialise(output, as_list(manifests)), nl=False)
    else:
        modes = ["Merge"] * (len(manifests) - len(plan.items)) + [item.template.mode for item in plan.items]
        click.echo(
            "".join(f"---\n# {mode}\n{serialise('yaml', each)}" for mode, each in zip(modes, manifests, strict=True)),
            nl=False,
        )
    for trouble in (each for each in plan.troubles if not each.is_failure):
        warn(f"Warning: {trouble}")
    if failures := [str(each) for each in plan.troubles if each.is_failure]:
        raise click.ClickException(f"in {quote(name)}, {'; '.join(failures)}")


def _namespace(plan: Furnishing) -> list[Json]:
    state = state_of(plan.metadata.annotations)
    fields = {"labels": state.labels, "annotations": state.annotations}
    given = {
        field: {key: each.value for key, each in settings.items() if each.value is not None}
        for field, settings in fields.items()
        if settings
    }
    return [NAMESPACES.type_meta | {"metadata": {"name": plan.site.name} | given}] if given else []
