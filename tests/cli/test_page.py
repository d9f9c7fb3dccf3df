"""The HTML report. The tests that need headless Chromium skip where it is not installed."""

import html
import json
import re
import shutil

import pytest
from histories import AWKWARD_NAMES, SPELLED_NAMES, Past

# Runs after the page's own script, uses the page as a reader would, and writes down what it sees.
READER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const cases = () => texts("tbody td:first-child");
const background = () => getComputedStyle(document.body).backgroundColor;
const press = (selector, words) =>
  all(selector).find((node) => node.textContent.startsWith(words)).click();
const enter = (id, value) => {
  document.getElementById(id).value = value;
  document.getElementById(id).dispatchEvent(new Event("input"));
  return cases();
};
const seen = {
  errors, title: document.title, cases: cases(), steps: texts(".step title"), first: background(),
  tabs: texts(".tabs button"), bars: texts(".bar b"), dots: all("#roofline .dot").length,
  images: all("img").length, fetched: performance.getEntriesByType("resource").length,
  fits: document.documentElement.scrollWidth <= innerWidth,
  undrawn: /NaN|Infinity|undefined/.test(document.querySelector("main").innerHTML),
};
press("th", "Time"); seen.ascending = cases();
press("th", "Time"); seen.descending = cases();
seen.filtered = enter("filter", "STEPS kingpost");
enter("filter", ""); seen.failed = enter("finding", "new_failure");
press("#theme", ""); seen.second = background();
document.body.textContent = "SEEN" + JSON.stringify(seen) + "SEEN";
</script>"""
CATCHER = "<script>const errors = []; onerror = (message) => errors.push(message);</script>"


@pytest.fixture
def page(here):
    past = Past(here)
    for run in range(16):
        steady = dict.fromkeys(AWKWARD_NAMES, 1000 + run % 3)
        past.record(steady | {"steps": (4000 if run < 8 else 2000) + run % 3})
    head = past.document(steady | {AWKWARD_NAMES[0]: "timeout", "steps": 2000, "quick": 10})
    peer = {"median_ns": 6000, "implementation": AWKWARD_NAMES[1], "role": "peer"}
    head["results"].append(past.row("steps", peer))
    speedup = {"speedup": 3, "interval": [2.9, None], "verdict": "faster"}
    head["comparisons"] = [
        {"suite": "tiny", "case": "steps", "baseline": AWKWARD_NAMES[1]} | speedup
    ]
    here.write("head.json", json.dumps(head))
    return here.run("report", "head.json", "--base", "main", "--format", "html").stdout


def test_the_page_is_one_file_whose_data_cannot_end_its_script(page):
    assert not re.search(r"https?:|<link|<img|url\(|@import|innerHTML", page)
    assert page.count("<script") == page.count("</script") == 2
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert [row["case"] for row in data["changes"]][:6] == SPELLED_NAMES


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_draws_sorts_and_filters_in_chromium(here, page):
    here.write("page.html", page.replace("<body>", "<body>" + CATCHER).replace("</body>", READER))
    browser = here.start(
        *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *("--blink-settings=preferredColorScheme=0", "--window-size=500,800"),
        f"--user-data-dir={here.folder / 'profile'}",
        (here.folder / "page.html").as_uri(),
    )
    seen = json.loads(html.unescape(here.finish(browser, 0).stdout.split("SEEN")[1]))

    assert (seen["errors"], seen["images"], seen["fetched"]) == ([], 0, 0)
    assert seen["title"] == "kingpost: 1 new failure"
    assert seen["fits"] and not seen["undrawn"]
    assert sorted(seen["cases"]) == sorted([*SPELLED_NAMES, "quick", "steps", "steps"])
    assert seen["dots"] == 8
    assert seen["tabs"][0].startswith(AWKWARD_NAMES[1]) and seen["bars"] == ["3.00\u00d7"]
    assert [step[:4] for step in seen["steps"]] == ["\u221250%"]
    assert (seen["ascending"][0], seen["descending"][0]) == ("quick", "steps")
    assert seen["ascending"][-1] == seen["descending"][-1] == AWKWARD_NAMES[0]
    assert (seen["filtered"], seen["failed"]) == (["steps"], AWKWARD_NAMES[:1])
    dark, light = (int(re.search(r"\d+", seen[key])[0]) for key in ("first", "second"))
    assert dark < 50 and light > 200
