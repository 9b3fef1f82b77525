"""An owner sets up accounts and single sign-on with only a browser."""

import re

from playwright.sync_api import expect
from ruamel.yaml import YAML

from tests.identity_provider import identity_provider
from tests.serving import PASSWORD, Server
from tracemill.agent.settings import AgentSettings


def test_an_owner_adds_users_a_client_and_single_sign_on(scratch, visit):
    scratch.configure("name: acme")
    with Server(scratch) as server, identity_provider() as provider, visit(server, None, refusals=[400]) as page:
        page.goto(re.search(r"http\S+/welcome/\S+", server.log.read_text())[0])
        page.get_by_role("link", name="Accounts").click()
        for name, role in {"guest": "viewer", "boss": "admin"}.items():
            expect(page.get_by_text("No admin has a password yet")).to_be_visible()
            form = page.locator("#new-user")
            form.get_by_label("Name").fill(name)
            form.get_by_label("Password, of").fill(PASSWORD)
            form.locator(f"[value={role}]").check()
            form.get_by_role("button", name="Add user").click()
            expect(page.locator(".account summary", has_text=name)).to_contain_text(role)
        boss = page.locator(".account", has_text="boss")
        boss.locator("summary").click()
        boss.get_by_role("button", name="Remove").click()
        expect(page.locator("#toast")).to_contain_text("boss is the last admin")

        page.get_by_role("link", name="Clients and agents").click()
        page.get_by_label("Name").fill("plant-1")
        page.get_by_role("button", name="Add client").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download agent.yaml").click()
        agent = AgentSettings.model_validate(YAML(typ="safe").load(download.value.path()))
        with scratch.open() as project:
            assert project.accounts.client(agent.client_id, agent.client_secret).name == "plant-1"
        expect(page.get_by_role("row", name="plant-1")).to_contain_text("never logged on")
        page.reload()
        assert agent.client_secret not in page.content()

        page.get_by_role("link", name="Single sign-on").click()
        client_id, secret = provider.register(page.locator(".redirect-uri").inner_text())
        typed = {"Issuer": provider.issuer, "Client ID": client_id, "Client secret": secret, "Viewer groups": "staff"}
        for label, text in typed.items():
            page.get_by_label(label).fill(text)
        page.get_by_role("button", name="Turn on single sign-on").click()
        expect(page.get_by_text("Single sign-on is on")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in")

        provider.knows("4711", preferred_username="reader", groups=["staff"])
        page.goto("tables?sql=select+1")
        page.get_by_role("link", name="Continue with single sign-on").click()
        page.get_by_placeholder("sub").fill("4711")
        page.get_by_role("button", name="Authorize").click()
        expect(page.locator(".menu footer")).to_contain_text("reader viewer")
        assert page.url == f"{server.url}/rooms/acme/tables?sql=select+1"
