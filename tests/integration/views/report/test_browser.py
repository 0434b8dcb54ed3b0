import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.recorded_queue import RecordedQueue, make_case, make_frames, write_gif

NAME = "<img src=x onerror=\"alert('name')\"> $^$ {{ 1 }}"
MARKUP = '</pre></style><script>alert("log")</script><img src="missing.png">'
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.mark.slow
def test_copied_report_opens_offline_and_escapes_markup(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "this test needs Chromium on the PATH"
    queue = RecordedQueue(tmp_path / "server", {"name": NAME, "task": MARKUP}, "w" * 120)
    queue.record_failure(NAME, "oom", 0, 400, log=MARKUP, terms=[MARKUP, "$\\frac$"])
    queue.record_success(NAME, 300, terms=[MARKUP, "$\\frac$"])
    queue.record_evaluation(NAME, make_case(MARKUP, 38), measures={MARKUP: 1.0})
    policy = queue.paths.get_policy_paths(NAME)
    for gif in (policy.gif, policy.worst_gif):
        write_gif(gif, make_frames("red", "blue"), 100)
    copy = tmp_path / "copy.html"
    copy.write_text(queue.write_report())

    errors = []
    requests = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page(offline=True)
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(copy.as_uri())
        page.get_by_text("End of the log").click()
        page.evaluate("Promise.all([...document.images].map(i => (i.loading = '', i.decode())))")

        assert page.locator("img").count() == 4  # The grid, two clips and the chart.
        assert page.locator("script").count() == 0
        assert page.locator("#skills a").first.inner_text() == NAME
        assert page.locator("pre.log").inner_text() == MARKUP
        assert page.locator(".terms div > span").all_inner_texts() == [MARKUP, "$\\frac$"]
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [copy.as_uri()]
