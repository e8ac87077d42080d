import pytest

from tests.support.browsers import BROWSERS, launched


@pytest.fixture(scope="module", params=BROWSERS)
def tab(request):
    """It must end with no uncaught error."""
    with launched(request.param) as browser:
        context, faults = browser.new_context(viewport={"width": 900, "height": 560}), []
        context.on("weberror", lambda fault: faults.append(fault.error.message))
        yield context.new_page()
        # Firefox also reports the style that Playwright adds for a screenshot, and that the page's policy refuses.
        assert [each for each in faults if "blocked an inline style" not in each] == []
