"""Profiles in the organisation's file: their definitions, and each namespace's choice."""

from collections.abc import Iterable, Mapping

from cli.plugin.parts.part import Part, Setting
from shared.api import keys
from shared.api.features.profiles import PROFILES, ProfileSpec
from shared.api.policies import Fault
from shared.api.resource import SECRETS, Json
from shared.forest.features.profiles.recipes import compile_spec
from shared.forest.features.profiles.state import chosen_in, state_of


class _ProfilePart(Part):
    def faults(self, namespace: str, entry: Json) -> Iterable[Fault]:
        return [Fault(field.removeprefix("spec"), problem) for field, problem in compile_spec(entry)[1]]

    def holds_secrets(self, entry: Json) -> bool:
        objects = (each.get("object") or {} for each in entry.get("objects") or ())
        return any(
            each.get("kind") == SECRETS.kind and (each.get("data") or each.get("stringData")) for each in objects
        )


def labels_beneath_profiles(annotations: Mapping[str, str]) -> dict[str, str | None]:
    return {key: setting.beneath for key, setting in state_of(annotations).labels.items()}


PROFILE_PART = _ProfilePart("profiles", PROFILES, ProfileSpec, "The specs of NamespaceProfiles, by name.")
CHOICE_SETTING = Setting("profiles", keys.PROFILES, "The profiles that it chooses.", chosen_in, PROFILES, on_full=True)
