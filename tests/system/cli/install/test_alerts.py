"""The shipped alert rules and dashboard, as Prometheus itself reads them."""

import re

import yaml

from tests.support import ROOT
from tests.support.monitoring import ALERTS, alerts, dashboard_queries, promtool

REVIEWS = 'hedgerow_admission_reviews_total{instance="a",webhook="/w",verdict="%s"}'
BUCKET = 'hedgerow_admission_duration_seconds_bucket{webhook="/w",le="%s"}'
CALLS = 'hedgerow_api_requests_total{code="%s"}'
READY = 'hedgerow_ready{instance="a"}'
LEADER = 'hedgerow_leader{instance="b"}'
STALLED = 'hedgerow_stalled{instance="b"}'
QUEUE = 'hedgerow_queue_age_seconds{queue="copies"}'
WATCH = 'hedgerow_watch_age_seconds{resource="secrets"}'
EXPIRY = 'hedgerow_certificate_expiry_timestamp_seconds{certificate="serving"}'
HALTED = 'hnc_namespace_conditions{Condition="ActivitiesHalted",Reason="InCycle"}'
MISCONFIGURED = 'hnc_namespace_conditions{Condition="BadConfiguration",Reason="IllegalManagedLabel"}'
RETRYING = 'hedgerow_queue_retrying{queue="namespace"}'
STUCK = 'hedgerow_stuck_copies{instance="%s",reason="CopyFailing"}'
UNMATCHED = 'hedgerow_unmatched_sources{reason="SelectorMatchesNothing"}'
DEPARTED = 'hedgerow_departed_namespaces{reason="Recreated"}'
BROKEN = 'hedgerow_broken_ledgers{ledger="quota"}'
REFUSED = 'hedgerow_ledger_refused_writes_total{ledger="moves"}'
UNREADY = 'hedgerow_unready_objects{reason="AnchorNotReady"}'
UNREGISTERED = 'hedgerow_webhooks_missing{configuration="validating"}'

# A value each minute. It has what is routine: denials, lost races, a standby, a failover and a moment's overload.
HEALTHY = {
    READY: "1x30",
    'hedgerow_ready{instance="b"}': "1x30",
    LEADER: "1x28 0 1",
    'hedgerow_leader{instance="c"}': "0x30",
    STALLED: "0x30",
    REVIEWS % "allowed": "0+100x30",
    REVIEWS % "denied": "0+100x30",
    REVIEWS % "error": "0+1x30",
    REVIEWS % "overloaded": "0x28 5 5",
    BUCKET % "1": "0+200x30",
    BUCKET % "2": "0+200x30",
    BUCKET % "+Inf": "0+200x30",
    CALLS % "200": "0+100x30",
    CALLS % "409": "0+100x30",
    CALLS % "500": "0+1x30",
    QUEUE: "20x30",
    WATCH: "120x30",
    EXPIRY: f"{29 * 86400}x30",
    HALTED: "0x25 1x4",
    **dict.fromkeys((MISCONFIGURED, RETRYING, STUCK % "b", UNMATCHED, DEPARTED, BROKEN, UNREADY), "0x26 1x3"),
    "hedgerow_altered_copies": "0x26 1x3",
    REFUSED: "0x24 1x5",
    UNREGISTERED: "1x5 0x24",
}
# What differs from that, and the labels with which the alert then fires.
FAULTS = {
    "HedgerowAdmissionDown": ({READY: "1x20 0x9"}, {}),
    "HedgerowNoLeader": ({LEADER: "1x20 stale"}, {}),
    "HedgerowStalled": ({STALLED: "0x20 1x9"}, {"instance": "b"}),
    "HedgerowAdmissionFailing": ({REVIEWS % "error": "0+20x30"}, {"webhook": "/w"}),
    "HedgerowAdmissionOverloaded": ({REVIEWS % "overloaded": "0+5x30"}, {"webhook": "/w"}),
    "HedgerowAdmissionSlow": ({BUCKET % "1": "0+190x30"}, {"webhook": "/w"}),
    "HedgerowQueueBehind": ({QUEUE: "0+60x30"}, {"queue": "copies"}),
    "HedgerowWatchStale": ({WATCH: "0+60x30"}, {"resource": "secrets"}),
    "HedgerowApiErrors": ({CALLS % "none": "0+50x30"}, {}),
    "HedgerowCertificateExpiring": ({EXPIRY: f"{6 * 86400}x30"}, {"certificate": "serving"}),
    "HedgerowNamespacesHalted": ({HALTED: "2x30"}, {"Reason": "InCycle"}),
    "HedgerowNamespacesMisconfigured": ({MISCONFIGURED: "1x30"}, {"Reason": "IllegalManagedLabel"}),
    "HedgerowWorkFailing": ({RETRYING: "1x30"}, {"queue": "namespace"}),
    # With a failover, after which the new leader has yet to try the copy.
    "HedgerowCopiesStuck": ({STUCK % "b": "3x24 stale", STUCK % "c": "_x26 0 3x3"}, {"reason": "CopyFailing"}),
    "HedgerowCopiesAltered": ({"hedgerow_altered_copies": "1x30"}, {}),
    "HedgerowSelectorUnmatched": ({UNMATCHED: "1x30"}, {"reason": "SelectorMatchesNothing"}),
    "HedgerowNamespaceLeftTree": ({DEPARTED: "1x30"}, {"reason": "Recreated"}),
    "HedgerowLedgerUnwritable": ({REFUSED: "0+1x30"}, {"ledger": "moves"}),
    "HedgerowObjectsUnready": ({UNREADY: "1x30"}, {"reason": "AnchorNotReady"}),
    "HedgerowWebhooksMissing": ({UNREGISTERED: "1x30"}, {"configuration": "validating"}),
    "HedgerowDeletionBlocked": ({'hedgerow_blocked_deletions{cause="expiry"}': "1x30"}, {"cause": "expiry"}),
}


def scenario(firing="", changes=None, labels=None):
    def expected(rule):
        summary = re.sub(r"{{ \$labels\.(\w+) }}", lambda found: labels[found[1]], rule["annotations"]["summary"])
        return {"exp_labels": rule["labels"] | labels, "exp_annotations": {"summary": summary}}

    return {
        "name": firing or "healthy",
        "interval": "1m",
        "input_series": [
            {"series": series, "values": values} for series, values in (HEALTHY | (changes or {})).items()
        ],
        "alert_rule_test": [
            {"eval_time": "30m", "alertname": name, "exp_alerts": [expected(rule)] if name == firing else []}
            for name, rule in ((rule["alert"], rule) for rule in alerts())
        ],
    }


def test_each_alert_fires_for_its_own_fault_alone_and_none_when_all_is_well(tmp_path):
    assert [rule["alert"] for rule in alerts()] == list(FAULTS)
    promtool("check", "rules", "--lint-fatal", str(ALERTS))
    tests = [scenario(), *(scenario(name, *fault) for name, fault in FAULTS.items())]
    tests.append(scenario("HedgerowLedgerUnwritable", {BROKEN: "1x30"}, {"ledger": "quota"}))
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")


def test_each_query_of_the_dashboard_parses(tmp_path):
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(dashboard_queries())]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert rules
    assert f"{len(rules)} rules found" in promtool("check", "rules", tmp_path / "rules.yaml")


def test_the_manual_says_what_to_do_about_each_alert():
    manual = (ROOT / "docs/guides/operate.md").read_text()
    assert re.findall(r"^\| `(Hedgerow\w+)`", manual, re.MULTILINE) == list(FAULTS)
