"""Lifetimes in the organisation's file."""

from cli.plugin.parts.part import Setting
from shared.api import keys
from shared.api.lifetimes import ttl_in

TTL_SETTING = Setting("ttl", keys.TTL, "The subnamespace's lifetime, such as 3d.", ttl_in)
