"""How soon the report's page answers in Chromium. What feels immediate is a time, so these targets are not ratios."""

import statistics
from pathlib import Path

from bench.targets import Figure

_MOST_TO_OPEN, _MOST_TO_ANSWER = 1000, 100  # Milliseconds.
_ROUNDS = 5
_ACTIONS = {
    "unfold all": "unfold.click()",
    "go to the last row": "tree.dispatchEvent(new KeyboardEvent('keydown', {key: 'End'}))",
    "search, matching nearly all": "field.value = 'team'; field.dispatchEvent(new Event('input'))",
    "clear the search": "field.value = ''; field.dispatchEvent(new Event('input'))",
}
_LOADED = "performance.getEntriesByType('navigation')[0].loadEventStart"
# Until the frame that shows the result has been drawn.
_TIMED = """async () => {
  const [unfold, tree, field] = ["unfold", "tree", "search"].map((id) => document.getElementById(id));
  const started = performance.now();
  %s;
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - started;
}"""


def page_figures(page: Path) -> list[Figure]:
    from bench.harness.browser import chromium

    opened, taken = [], {label: list[float]() for label in _ACTIONS}
    with chromium() as browser:
        tab = browser.new_page()
        for _ in range(_ROUNDS):
            tab.goto(page.as_uri())
            opened.append(tab.evaluate(_TIMED % "") + tab.evaluate(_LOADED))
            for label, action in _ACTIONS.items():
                taken[label].append(tab.evaluate(_TIMED % action))
    size = f"{page.stat().st_size / 1e6:.1f} MB"
    return [
        Figure("The report's page, in ms: open it", statistics.median(opened), _MOST_TO_OPEN, size),
        *(Figure(f"  {label}", statistics.median(times), _MOST_TO_ANSWER) for label, times in taken.items()),
    ]
