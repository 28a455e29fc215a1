"""The demo's report."""

from cli.dev.demo import ROOT, Part

_COMMANDS = f"""\
  # Write a report on the whole organisation. Open it in a browser.
  kubectl hns report {ROOT} -o html > report.html
"""
REPORT_DEMO = Part(commands=_COMMANDS)
