"""A made-up organisation for the report.

`python -m tests.support.report docs/report.png` draws the README's picture of it.
"""

import random
import sys
from datetime import UTC, datetime, timedelta

from cli.plugin.audit.survey import Survey
from cli.plugin.features.report.document import document
from cli.plugin.features.report.formats import page
from cli.plugin.render.tree import Node, roots
from tests.support.kinds import INCLUDED

NOW = datetime(2027, 1, 11, 9, tzinfo=UTC)
# Each team's CPUs in use and allowed, and its stages.
TEAMS = {
    "checkout": (31, 40, "prod staging pr-482 pr-497"),
    "data": (54, 48, "prod notebooks"),
    "identity": (7, 24, "prod staging"),
    "mobile": (15, 16, "prod dev pr-77"),
    "search": (26, 24, "prod staging hackweek"),
    "storefront": (19, 32, "prod staging spring-sale"),
}


def at(**offset):
    return (NOW + timedelta(**offset)).strftime("%Y-%m-%dT%H:%M:%SZ")


def survey_of(parents):
    """Give a survey of namespaces that are a year old, from each one's parent."""
    children = {name: [] for name in parents}
    for name, parent in parents.items():
        children.get(parent, []).append(name)
    metadata = {"creationTimestamp": at(days=-365), "labels": {INCLUDED: "true"}}
    nodes = {name: Node(parent, tuple(sorted(children[name])), metadata=metadata) for name, parent in parents.items()}
    survey = Survey(None, nodes, roots(nodes))
    for entry in survey.entries.values():
        entry.owners, entry.budgets, entry.history = [], [], []
    return survey


def budget(resource, used, hard, unit=""):
    figures = {"used": f"{used}{unit}", "hard": f"{hard}{unit}", "percent": used * 100 // hard}
    return {"quota": "budget", "covers": "subtree", "scope": "", "resource": resource, **figures}


def change(action, kind, name, who, text="", **offset):
    return {"time": at(**offset), "action": action, "kind": kind, "name": name, "who": who, "change": text}


def organisation():
    parents = {"acme": ""} | dict.fromkeys(TEAMS, "acme")
    parents |= {f"{team}-{stage}": team for team, (*_, stages) in TEAMS.items() for stage in stages.split()}
    survey, chance = survey_of(parents | {"legacy-billing": "billing"}), random.Random(4)
    entries = survey.entries
    for name, entry in entries.items():
        team, _, stage = name.partition("-")
        if team not in TEAMS:
            entry.owners = [{"kind": "Group", "name": "platform", "from": name}]
        else:
            entry.owners = [{"kind": "Group", "name": f"{team}-team", "from": team}]
            entry.profiles = ["production" if stage == "prod" else "development"] if stage else ["landing-zone"]
        if name in TEAMS:
            used, hard, _ = TEAMS[name]
            entry.budgets = [budget("requests.cpu", used, hard), budget("requests.memory", used * 3, hard * 4, "Gi")]
            stages = TEAMS[name][2].split()
            for each in stages:
                cpus = used - 3 * (len(stages) - 1) if each == "prod" else 3
                entries[f"{name}-{each}"].uses = {"requests.cpu": str(cpus), "requests.memory": f"{cpus * 3}Gi"}
        entry.last_activity = at(hours=-chance.randint(2, 120))
    entries["acme"].budgets = [budget("requests.cpu", 152, 200), budget("requests.memory", 456, 800, "Gi")]
    entries["acme"].history = [change("Created", "Namespace", "acme", "argocd", days=-365)]
    entries["data"].history = [
        change("Changed", "HierarchicalResourceQuota", "budget", "argocd", "hard.requests.cpu: 64 -> 48", days=-2)
    ]
    entries["checkout-pr-482"].expires_at, entries["checkout-pr-497"].expires_at = at(hours=5), at(days=6)
    entries["mobile-pr-77"].expires_at = at(days=2)
    entries["storefront-spring-sale"].set_aside_until = at(hours=40)
    entries["search-hackweek"].last_activity, entries["data-notebooks"].last_activity = at(days=-94), at(days=-41)
    entries["legacy-billing"].add_problem("ActivitiesHalted", "ParentMissing", 'Parent "billing" does not exist')
    return survey


def page_of(survey, title="Acme"):
    return page(document(survey, NOW, title, 30))


def screenshot(path):
    from bench.harness.browser import chromium

    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 1280, "height": 960})
        tab.set_content(page_of(organisation()))
        tab.get_by_role("treeitem", name="data, ").click()
        tab.mouse.move(0, 0)
        tab.evaluate("scrollTo(0, 0)")
        tab.screenshot(path=path)


if __name__ == "__main__":
    screenshot(sys.argv[1])
