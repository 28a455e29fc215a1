"""The report's page in real Chromium, opened from a file as its reader opens it."""

import re

import pytest
from playwright.sync_api import expect

from bench.harness.browser import chromium
from tests.support.report import budget, change, organisation, page_of, survey_of

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
MARKUP = '</script><!--<img src=x onerror="document.title=1"><style>*{display:none}</style>${data}&amp;'

# The lowest ratio between any text on show and what is behind it, as WCAG defines it.
LOWEST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const layer of layers) { canvas.fillStyle = layer; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (each) => each ? [...behind(each.parentElement), getComputedStyle(each).backgroundColor] : [];
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  const shown = [...document.body.querySelectorAll("*")].filter((each) => each.checkVisibility() && hasText(each));
  return Math.min(...shown.map((each) => {
    const ratio = luminance(behind(each)) / luminance([getComputedStyle(each).color]);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page. The test fails if that asks for anything but its own file, breaks its policy, or throws."""
    context, path, trouble = browser.new_context(), tmp_path / "report.html", []
    context.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
    context.on("console", lambda message: trouble.append(message.text))
    context.on("weberror", lambda event: trouble.append(str(event.error)))

    def visit(text, viewport=DESKTOP, scheme="light"):
        path.write_text(text, "utf-8")
        tab = context.new_page()
        tab.set_viewport_size(viewport)
        tab.emulate_media(color_scheme=scheme)
        tab.goto(path.as_uri())
        return tab

    visit.trouble = trouble
    yield visit
    context.close()
    assert trouble == []


def item(tab, name):
    return tab.get_by_role("treeitem", name=re.compile(f"^{name}(,|$)"))


def names(tab):
    return tab.locator("[role=treeitem] .name").all_text_contents()


def test_it_opens_on_what_needs_attention_which_leads_into_the_tree(visit):
    tab = visit(page_of(organisation()))
    expect(tab.locator("#lead")).to_have_text("9 of 25 namespaces need attention.")
    headings = tab.get_by_role("article").get_by_role("heading")
    expect(headings).to_have_text(["2 Over budget", "1 Halted", "2 About to expire", "2 Idle"])
    expect(headings.last).to_be_in_viewport()
    expect(tab.get_by_role("article").last).to_contain_text("search-hackweekLast active 94 days ago")

    tab.get_by_role("button", name="Fold all", exact=True).click()
    assert names(tab) == ["acme", "legacy-billing"]
    tab.get_by_role("button", name="checkout-pr-482").click()
    expect(item(tab, "checkout-pr-482")).to_be_focused()
    details = tab.get_by_role("complementary", name="checkout-pr-482")
    for fact in ("checkout-teamGroup, from checkout", "CPU31 of 40", "development", "Expires11 Jan 2027, 14:00 UTC"):
        expect(details).to_contain_text(fact)
    item(tab, "data").click()
    expect(tab.get_by_role("complementary")).to_contain_text("Changed quota “budget” by argocd")
    tab.get_by_role("button", name="1 Set aside").click()
    assert names(tab) == ["acme", "storefront", "storefront-spring-sale"]


def test_the_keyboard_moves_folds_and_searches(visit):
    tab = visit(page_of(organisation()))

    def press(keys, focused):
        for key in keys.split():
            tab.keyboard.press(key)
        expect(item(tab, focused)).to_be_focused()
        expect(tab.locator("[role=treeitem][tabindex='0'][aria-selected=true]")).to_have_count(1)

    press("/ Tab Tab Tab Tab", "acme")
    press("ArrowRight ArrowRight ArrowDown", "checkout-pr-497")
    press("ArrowLeft ArrowLeft ArrowDown", "data")
    expect(item(tab, "checkout")).to_have_attribute("aria-expanded", "false")
    expect(item(tab, "data")).to_have_accessible_name("data, Over budget, owned by data-team, CPU 54 of 48")
    assert [item(tab, "data").get_attribute(f"aria-{each}") for each in ("level", "posinset", "setsize")] == list("226")
    press("End", "legacy-billing")
    press("Home m", "mobile")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("complementary", name="mobile")).to_be_focused()
    press("Escape", "mobile")

    before = names(tab)
    tab.keyboard.type("/PROD checkout-team")
    expect(tab.get_by_role("status")).to_have_text("Found 1 of 25 namespaces")
    assert names(tab) == ["acme", "checkout", "checkout-prod"]
    press("Enter", "checkout-prod")
    tab.get_by_role("searchbox").fill("nothing has this")
    assert names(tab) == []
    expect(tab.get_by_text("No namespace matches.")).to_be_visible()
    tab.get_by_role("searchbox").fill("")
    assert names(tab) == before


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_and_can_be_read(visit, viewport, scheme):
    survey = organisation()
    survey.entries["data"].owners = [{"kind": "User", "name": "x" * 300, "from": "data"}]
    tab = visit(page_of(survey), viewport, scheme)
    paper = tab.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.search(r"\d+", paper)[0]) < 128) == (scheme == "dark")
    item(tab, "data").click()
    details = tab.get_by_role("dialog" if viewport is PHONE else "complementary", name="data")
    expect(details).to_be_in_viewport()
    assert tab.evaluate(LOWEST_CONTRAST) >= 4.5
    for box in (details, tab.locator("html")):
        assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
    tab.keyboard.press("Escape")
    expect(item(tab, "data")).to_be_focused()


def test_paper_shows_every_namespace_in_light_colours(visit):
    survey = organisation()
    tab = visit(page_of(survey), scheme="dark")
    tab.get_by_role("button", name="Fold all", exact=True).click()
    tab.evaluate(
        "addEventListener('beforeprint', () => (window.printed = document.querySelector('table').textContent))"
    )
    assert tab.pdf().count(b"/Type /Page\n") >= 2
    assert [name for name in survey.entries if name not in tab.evaluate("window.printed")] == []
    tab.emulate_media(media="print")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(tab.get_by_role("searchbox")).to_be_hidden()


def test_users_text_stays_text_and_the_policy_lets_nothing_else_run(visit):
    survey = survey_of({"a": ""})
    entry = survey.entries["a"]
    entry.owners, entry.profiles = [{"kind": "User", "name": MARKUP, "from": "a"}], [MARKUP]
    entry.budgets, entry.history = [budget(MARKUP, 2, 1)], [change("Changed", MARKUP, MARKUP, MARKUP, MARKUP)]
    entry.add_problem("ActivitiesHalted", MARKUP, MARKUP)
    survey.unseen.append(MARKUP)
    text = page_of(survey, MARKUP)
    tab = visit(text)
    assert tab.title().startswith(MARKUP)
    assert tab.get_by_role("complementary").inner_text().count(MARKUP) == 9
    assert [tab.locator(tag).count() for tag in ("img", "script", "style")] == [0, 2, 1]

    altered = visit(text.replace("</main>", "<script>document.title = 'ran'</script></main>"))
    assert altered.title().startswith(MARKUP)
    assert ["Content Security Policy" in each for each in visit.trouble] == [True]
    visit.trouble.clear()


def test_five_thousand_namespaces_need_only_a_screenful_of_rows(visit):
    tab = visit(page_of(survey_of({"top": ""} | {f"team-{number:04}": "top" for number in range(5000)})))
    item(tab, "top").click()
    tab.keyboard.press("End")
    expect(item(tab, "team-4999")).to_be_focused()
    expect(item(tab, "team-4998")).to_be_in_viewport()
    tab.evaluate("scrollTo(0, document.body.scrollHeight / 2)")
    expect(item(tab, "team-2500")).to_be_attached()
    expect(item(tab, "team-4999")).to_be_focused()
    assert len(names(tab)) < 150
    tab.get_by_role("searchbox").fill("team-123")
    assert names(tab) == ["top", *(f"team-123{digit}" for digit in range(10))]


def test_an_empty_report_says_so(visit):
    tab = visit(page_of(survey_of({})))
    expect(tab.get_by_text("There is no namespace to show.")).to_be_visible()
    tab.keyboard.type("/a\n")
    tab.get_by_role("button", name="Unfold all").click()


def test_a_preview_without_scripts_shows_what_needs_attention(browser):
    survey = organisation()
    survey.entries["acme"].add_problem("Other", "Other", f"</pre></noscript>{MARKUP}")
    with browser.new_context(java_script_enabled=False, viewport=PHONE) as context:
        tab = context.new_page()
        tab.set_content(page_of(survey))
        shown = tab.locator("body").inner_text()
        expect(tab.get_by_role("searchbox")).to_be_hidden()
    assert "Over budget:\n  data: requests.cpu: 54 of 48" in shown
    assert MARKUP in shown
