"""Reading metrics, and the queries in the shipped alerts and dashboard."""

import json
import subprocess
from importlib.resources import files

import yaml
from prometheus_client.parser import text_string_to_metric_families

from bench.harness.process import SCRIPTS
from bench.harness.programs import from_debian
from tests.support.warm.processes import run

ALERTS = files("manifests") / "monitoring" / "alerts.yaml"
DASHBOARD = files("manifests") / "monitoring" / "dashboard.json"


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(text, name, **labels):
    """Add up a metric's series that have these labels. None if there is no such series."""
    found = [each.value for each in samples(text) if each.name == name and labels.items() <= each.labels.items()]
    return sum(found) if found else None


def ask_doctor(cluster):
    """Give all its findings and warnings."""
    line = [SCRIPTS / "hedgerow", "doctor", "--kubeconfig", cluster.plane.kubeconfig, "--timeout=30s", "-o", "json"]
    done = run(line, timeout=120)
    assert not done.stderr
    checks = json.loads(done.stdout)["checks"]
    return [each for check in checks for each in (*check["findings"], *check.get("warnings", ()))]


def alerts():
    return [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel.get("targets", ())]


def promtool(*arguments, stdin=None):
    done = subprocess.run(
        [from_debian("prometheus", "promtool"), *arguments], input=stdin, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
