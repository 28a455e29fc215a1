"""What the organisation's file holds besides the tree, in the order in which it is printed."""

from collections.abc import Callable, Mapping

from cli.plugin.features.baselines import BASELINE_PART
from cli.plugin.features.lifecycle.part import TTL_SETTING
from cli.plugin.features.profiles.part import CHOICE_SETTING, PROFILE_PART, labels_beneath_profiles
from cli.plugin.features.quotas.part import QUOTA_PART
from cli.plugin.features.shares.part import SHARE_PART
from cli.plugin.parts.access import ACCESS_PART
from cli.plugin.parts.part import Part, Setting
from cli.plugin.parts.policies import CLUSTER_POLICY_PART, POLICY_PART

PARTS: tuple[Part, ...] = (
    CLUSTER_POLICY_PART,
    BASELINE_PART,  # baselines
    PROFILE_PART,  # profiles
    ACCESS_PART,
    QUOTA_PART,  # quotas
    POLICY_PART,
    SHARE_PART,  # shares
)

SETTINGS: tuple[Setting, ...] = (
    CHOICE_SETTING,  # profiles
    TTL_SETTING,  # lifecycle
)

# Given a Namespace's annotations, each names the labels that a feature has set there, with the values that they hide.
HIDDEN_LABELS: tuple[Callable[[Mapping[str, str]], Mapping[str, str | None]], ...] = (
    labels_beneath_profiles,  # profiles
)

# A name in these sections of a policy stands for the namespace that has it then, so that must be created first.
TRUSTING_SECTIONS: tuple[str, ...] = (
    "sharing",  # shares
    "reflector",  # shares
)
