"""The demo's question about access."""

from cli.dev.demo import TEAM, Part

_COMMANDS = f"""\
  # Ask who can read a team's Secrets, and where each of them got that right.
  kubectl hns who-can get secrets -n {TEAM}-prod
"""
ACCESS_DEMO = Part(commands=_COMMANDS)
