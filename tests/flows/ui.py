"""Using the Prefect UI in a real browser, as a person would."""

from contextlib import contextmanager

from playwright.sync_api import expect

from edgeproof.flows.access import sign_in_link
from tests.flows.team import flow_run
from tests.trapping import wait_for

PATIENCE_MS = 120_000


@contextmanager
def prefect_ui(browser, url, sign_in=True):
    """`url` is the API's. Requests to any other address are refused."""
    page, root = browser.new_page(viewport={"width": 1280, "height": 1000}), url.removesuffix("api")
    page.set_default_timeout(PATIENCE_MS)
    page.route(lambda address: not address.startswith(root), lambda route: route.abort())
    # Drawing a run's graph without a GPU would take a core from the study.
    page.route("**/graph-v2*", lambda route: route.abort())
    try:
        if sign_in:
            page.goto(sign_in_link(url))
            page.get_by_role("link", name="Deployments").first.wait_for()
        yield Ui(page, url)
    finally:
        page.close()


class Ui:
    def __init__(self, page, url):
        self.page, self.url = page, url

    def field(self, *labels):
        """The input with the last label, inside the sections with the earlier ones."""
        found = self.page
        for label in labels:
            name = f"normalize-space() = '{label}' or normalize-space() = '{label} (Optional)'"
            found = found.locator(f"xpath=(.//label[{name}])[1]/ancestor::div[fieldset][1]/fieldset")
        return found

    def fill(self, *labels, value):
        self.field(*labels).locator("input, textarea").first.fill(str(value))

    def choose(self, *labels, value):
        button = self.field(*labels).get_by_role("button").first
        button.click()
        self.page.get_by_role("option", name=value, exact=True).click()
        self.page.keyboard.press("Escape")
        # The list gives the focus back once it has faded out, which would close a list opened meanwhile.
        expect(self.page.get_by_role("option")).to_have_count(0, timeout=PATIENCE_MS)
        expect(button).to_be_focused(timeout=PATIENCE_MS)

    def add(self, *labels):
        self.field(*labels).get_by_role("button", name="Add item").last.click()

    def tab(self, *labels, name):
        self.field(*labels).get_by_role("tab", name=name, exact=True).first.click()

    def submit(self):
        """Returns the new flow run's id."""
        with self.page.expect_response("**/create_flow_run") as answer:
            self.page.get_by_role("button", name="Submit").click()
        assert answer.value.status == 201
        return answer.value.json()["id"]

    def open(self, flow_run_id, tab=None):
        self.page.goto(f"{self.url.removesuffix('/api')}/v2/runs/flow-run/{flow_run_id}")
        if tab:
            self.page.get_by_role("tab", name=tab).click()

    def press(self, flow_run_id, action):
        """Retry, Pause or Cancel, from the menu of a flow run's page."""
        self.open(flow_run_id)
        self.page.get_by_role("button", name="Open menu").first.click()
        self.page.get_by_role("menuitem", name=action).click()
        dialog = self.page.locator("[role=dialog], [role=alertdialog]")
        with self.page.expect_response("**/set_state"):
            dialog.get_by_role("button", name=action).last.click()
        self.leave()

    def wait_until(self, flow_run_id, state):
        self.leave()
        wait_for(lambda: flow_run(self.url, flow_run_id)["state_type"] == state)

    def shows(self, text):
        self.page.get_by_text(text).first.wait_for()

    def leave(self):
        """An open page keeps asking the server."""
        self.page.goto("about:blank")
