"""From an empty folder to a dashboard that a colleague opens, with only a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.identity_provider import identity_provider
from tests.serving import Server

# Invoice 1 belongs to order 2, so a join on `id` would give other figures. Order 1 is delivered on the day it is made.
ERP = """
    create table orders (id int primary key, amount numeric(10, 2), created_on date);
    create table deliveries (id int primary key, order_id int, delivered_on date);
    create table bills (id int primary key, order_id int, received_at timestamp, paid_at timestamp);
    insert into orders values (1, 10, '2024-03-01'), (2, 20, '2024-03-02'), (3, 30, '2024-03-03');
    insert into deliveries values (7, 1, '2024-03-01'), (8, 2, '2024-03-04');
    insert into bills values (1, 2, '2024-03-05', '2024-03-17'), (2, 1, '2024-03-06', null);
    create role {user} login password 'open sesame';
    grant select on all tables in schema public to {user}
"""


def fill(page, texts):
    for label, text in texts.items():
        page.get_by_label(re.compile(rf"^\s*{label}")).fill(str(text))


def press(page, *buttons):
    for name in buttons:
        page.get_by_role("button", name=name).click()


@pytest.mark.slow
def test_from_postgresql_to_a_dashboard_for_a_viewer_of_the_provider(scratch, postgres, visit):
    postgres.execute(ERP.format(user=postgres.name))
    assert "tracemill serve" in scratch.cli("init").stdout
    with Server(scratch) as server, identity_provider() as provider, visit(server, None) as page:
        page.goto(re.search(r"http\S+/welcome/\S+", server.log.read_text())[0])
        page.get_by_role("link", name="Add a source").click()
        page.get_by_role("link", name="PostgreSQL").click()
        fill(page, {"Name": "erp", "Host": "127.0.0.1", "Port": postgres.port, "Database": postgres.name})
        fill(page, {"User": postgres.name, "Password": "open sesame"})
        press(page, "Save")
        page.get_by_label("Next step").get_by_role("link", name="Choose tables").click()
        for table in ("bills", "deliveries", "orders"):
            page.get_by_role("checkbox", name=table).check()
        press(page, "Start the pipeline", "Run now")

        page.get_by_label("Next step").get_by_role("link", name="Build an event log").click()
        expect(page.locator("#preview .figures dd")).to_have_text(["3", "8", "4", "3"], timeout=120_000)
        press(page, "Save and build")
        # A slow build leads to the list of logs instead of the map.
        page.get_by_role("link", name=re.compile("^(Definitions|Measures)$")).click(timeout=120_000)
        page.get_by_role("link", name="New measure").click()
        fill(page, {"Name": "pay_time"})
        for group, activity in {"Starting activity": "Received", "Ending activity": "Paid"}.items():
            page.get_by_role("group", name=group).get_by_text("Choose…").click()
            page.get_by_role("group", name=group).get_by_label(activity).check()
            page.get_by_label("Name").click()
        press(page, "Save")
        expect(page.get_by_text("The published log has all these definitions")).to_be_visible()
        page.goto("process/orders?measure=pay_time")
        page.get_by_role("link", name="Pin Median pay_time to").click()
        fill(page, {"Title of the new dashboard": "Payments"})
        press(page, "Pin")
        page.wait_for_url("**/dashboards/payments")

        page.goto("accounts/sso")
        client_id, secret = provider.register(page.locator(".redirect-uri").inner_text())
        fill(page, {"Issuer": provider.issuer, "Client ID": client_id, "Client secret": secret})
        fill(page, {"Viewer groups": "staff"})
        press(page, "Turn on single sign-on")
        expect(page.get_by_text("Single sign-on is on")).to_be_visible()
        press(page, "Sign out")
        page.wait_for_url("**/sign-in")
        provider.knows("4711", preferred_username="reader", groups=["staff"])
        page.goto("dashboards/payments")
        page.get_by_role("link", name="Continue with single sign-on").click()
        page.get_by_placeholder("sub").fill("4711")
        press(page, "Authorize")
        expect(page.locator(".menu footer")).to_contain_text("reader viewer")
        expect(page.locator(".figure")).to_have_text("12 d")

    settings = (scratch.folder / "tracemill.yaml").read_text()
    assert "sesame" not in settings and secret not in settings
    assert scratch.rows("select distinct activities[1] from orders.variants") == [("Order created",)]
