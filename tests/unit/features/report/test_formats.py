"""What needs attention, and how the spreadsheet keeps text as text."""

import asyncio
import csv
import io
from types import SimpleNamespace

import pytest

from cli.plugin.audit.survey import Entry, Survey
from cli.plugin.features.report.document import document
from cli.plugin.features.report.formats import spreadsheet
from cli.plugin.features.report.gathering import _report_activity
from cli.plugin.render.tree import node_of
from tests.support.report import NOW, at, budget, organisation, survey_of


def attention(survey):
    rows = document(survey, NOW, "", 30)["namespaces"]
    return {row["name"]: [each["kind"] for each in row["attention"]] for row in rows if row["attention"]}


def test_what_needs_attention():
    assert attention(organisation()) == {
        "checkout-pr-482": ["expiring"],
        "data": ["overBudget"],
        "data-notebooks": ["idle"],
        "legacy-billing": ["halted"],
        "mobile": ["nearBudget"],
        "mobile-pr-77": ["expiring"],
        "search": ["overBudget"],
        "search-hackweek": ["idle"],
        "storefront-spring-sale": ["setAside"],
    }


def test_a_namespace_is_idle_only_if_all_below_it_are_known_to_be():
    survey = survey_of({"a": "", "b": "a", "c": "b", "d": "a", "e": "", "f": "e", "g": ""})
    survey.entries["c"].saw_activity(at(days=-29))
    survey.entries["d"].saw_activity(at(days=-31))
    survey.entries["f"].has_unread_activity = True
    assert attention(survey) == {"d": ["idle"], "g": ["idle"]}


def test_a_cycle_is_reported_once_with_a_depth_for_each_member():
    rows = document(survey_of({"a": "b", "b": "a", "c": "b"}), NOW, "", 30)["namespaces"]
    assert [(row["name"], row["depth"]) for row in rows] == [("a", 0), ("b", 1), ("c", 2)]


def table(survey):
    return list(csv.DictReader(io.StringIO(spreadsheet(document(survey, NOW, "", 30)), newline="")))


def test_the_spreadsheet_has_every_field_and_tells_unread_from_empty():
    survey = survey_of({"a": ""})
    survey.entries["a"].budgets, survey.entries["a"].history = [budget("pods", 3, 4)], None
    (row,) = table(survey)
    assert list(row) == [*document(survey, NOW, "", 30)["namespaces"][0], "budgetPercent"]
    assert [row[field] for field in ("budgets", "budgetPercent", "owners", "history")] == [
        "pods: 3 of 4 (budget, subtree)",
        "75",
        "",
        "<not seen>",
    ]


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t-1", "' -1"),
        ("\x1b[0m+1", "'+1"),
        ("a;=1+1", "a;'=1+1"),
        ('a,"b"\r\n=1', 'a,"b"  =1'),
        ("équipe-1", "équipe-1"),
    ],
)
def test_no_cell_is_a_formula_or_breaks_its_row(text, stored):
    survey = survey_of({"a": ""})
    survey.entries["a"].profiles = [text]
    assert [row["profiles"] for row in table(survey)] == [stored]


def test_pods_are_read_in_large_pages_without_the_replicas_of_workloads():
    asked = []

    async def request(_method, path, params, accept):
        if not path.endswith("/pods"):
            return {}
        asked.append(dict(params))
        pod = {"metadata": {"namespace": "a", "creationTimestamp": f"202{len(asked)}-01-01T00:00:00Z", "labels": {}}}
        return {"metadata": {} if "continue" in params else {"continue": "more"}, "items": [pod]}

    node = node_of({"metadata": {"name": "a", "creationTimestamp": "2000-01-01T00:00:00Z"}}, None)
    survey = Survey(SimpleNamespace(request=request), {"a": node}, ["a"])
    asyncio.run(_report_activity(survey))
    first = {"labelSelector": "!pod-template-hash,!controller-revision-hash", "limit": "10000"}
    assert (asked, survey.entries["a"].last_activity) == ([first, first | {"continue": "more"}], "2022-01-01T00:00:00Z")


def test_activity_is_in_whole_seconds_so_that_it_sorts_as_text():
    entry = Entry("2030-01-01T00:00:00Z")
    entry.saw_activity("2030-01-01T00:00:01.821Z")
    assert entry.last_activity == "2030-01-01T00:00:01Z"
