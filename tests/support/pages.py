"""What a user does on the dashboard, in a Playwright page."""

import os
import subprocess

from playwright.sync_api import expect


def sign_in(page, key):
    page.get_by_label("Admin key").fill(key)
    page.get_by_role("button", name="Sign in").click()


def submit(page, button, confirmation, **fields):
    """Open an action's dialog, fill in its fields by name, and confirm it. Returns the dialog."""
    page.get_by_role("button", name=button, exact=True).click()
    dialog = page.get_by_role("dialog")
    for name, text in fields.items():
        dialog.locator(f"[name={name}]").fill(text)
    dialog.get_by_role("button", name=confirmation, exact=True).click()
    return dialog


def act(page, button, confirmation, **fields):
    expect(submit(page, button, confirmation, **fields)).to_have_count(0)


def run_snippet(page):
    command = page.locator(".snippet code").text_content()
    environment = os.environ | {"HBANDIT_KEY": "secret", "no_proxy": "127.0.0.1"}
    subprocess.run(["sh", "-ec", command], env=environment, check=True, capture_output=True)
