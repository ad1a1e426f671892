import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


# Of the module, since Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or if the page asks another host for anything."""
    faults, addresses = [], []
    with browser.new_context(ignore_https_errors=True) as context:
        context.set_default_timeout(90_000)
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda request: addresses.append(request.url))
        yield opened
    assert faults == []
    assert all(address.startswith(("http://127.0.0.1:", "https://127.0.0.1:")) for address in addresses)
