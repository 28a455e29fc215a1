"""The commands and flags that features add. Every run imports these, so they import their actions lazily."""

import click

from cli.plugin.features.access.commands import access, who_can
from cli.plugin.features.history.commands import history
from cli.plugin.features.lifecycle.commands import TTL_FLAG, extend, restore
from cli.plugin.features.mesh.commands import mesh
from cli.plugin.features.organisation.commands import ORGANISATION_COMMANDS
from cli.plugin.features.profiles.commands import PROFILE_FLAG, profile
from cli.plugin.features.proxy.commands import proxy
from cli.plugin.features.quotas.commands import QUOTA_FLAG, hrq
from cli.plugin.features.report.commands import report
from cli.plugin.features.tokens.commands import tokens
from cli.plugin.runtime.command import CreateFlag, TreeFlag

COMMANDS: tuple[click.Command, ...] = (
    hrq,  # quotas
    extend,  # lifecycle
    restore,  # lifecycle
    tokens,  # tokens
    mesh,  # mesh
    history,  # history
    *ORGANISATION_COMMANDS,  # organisation
    profile,  # profiles
    who_can,  # access
    access,  # access
    report,  # report
    proxy,  # proxy
)

CREATE_FLAGS: tuple[CreateFlag, ...] = (
    TTL_FLAG,  # lifecycle
    PROFILE_FLAG,  # profiles
)
TREE_FLAGS: tuple[TreeFlag, ...] = (
    QUOTA_FLAG,  # quotas
)
