"""The Desktops page, from an empty project to the first event."""

import pytest
from playwright.sync_api import expect

from tests.serving import Server
from tests.web.conftest import HOSTILE
from tracemill.desktop.settings import DesktopSettings
from tracemill.errors import SettingsError
from tracemill.project.settings_file.reading import parse_settings, read_settings
from tracemill.uplink import Uplink
from tracemill.web.desktop.client_settings import ClientForm, as_yaml

SERVER = "https://tracemill.example"


def written(**fields):
    settings = ClientForm(**{"client": "desktops", "server": SERVER} | fields).settings("2024", "no")
    return parse_settings(as_yaml(settings | {"client_id": "1e10", "client_secret": "007"}), DesktopSettings, "file")


@pytest.mark.parametrize(
    "text",
    [HOSTILE, "a\nserver: http://elsewhere.example", "null", "~", "yes", "010", "- a", "a: b # c", "*a", "Ü\x85😀'"],
)
def test_text_stays_text_in_the_file(text):
    settings = written(team=text, notice=text)
    assert (settings.team_name(), settings.notice, settings.server, settings.record) == (text, text, SERVER, True)
    assert (settings.room, settings.pipeline, settings.client_id, settings.client_secret) == (
        "2024",
        "no",
        "1e10",
        "007",
    )


def test_a_team_cannot_read_the_desktops_variables():
    with pytest.raises(SettingsError, match=r"would replace \$\{HOME\}"):
        written(team="${HOME}")


@pytest.mark.parametrize(
    ("server", "warning"),
    [
        *((f"https://{host}", "own computer") for host in ("localhost", "127.0.1.1:8420", "[::1]", "0.0.0.0")),
        ("http://tracemill.example", "no TLS"),
    ],
)
def test_a_doubtful_address_is_taken_only_for_a_trial(server, warning):
    with pytest.raises(SettingsError, match=warning):
        written(server=server)
    assert written(server=server, trial=True).server == server


def test_an_address_is_cleaned_or_refused():
    for copied in (f" {SERVER}/ ", f"{SERVER}/rooms/acme/desktop?a=b", "HTTPS://tracemill.example"):
        assert written(server=copied).server == SERVER
    for wrong in (
        "",
        "host:8420",
        f"{SERVER}:x",
        f"{SERVER}/app",
        "https://${HOST}",
        "https://a:hunter2@b",
        "https://[",
    ):
        with pytest.raises(SettingsError, match="not a server's address") as refusal:
            written(server=wrong, trial=True)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
def test_from_an_empty_project_to_the_first_event(scratch, visit):
    scratch.configure("name: acme")
    with Server(scratch) as server, visit(server, refusals=[400]) as page:
        viewer = server.caller("viewer")
        for path in ("desktop", "desktop/desktop/desktops"):
            assert viewer.post(f"{server.url}/rooms/acme/{path}", json={}).status_code == 403
        page.get_by_role("link", name="Set up recording").click()
        page.get_by_role("button", name="Add the pipeline").click()
        download = page.get_by_role("button", name="Add the client and download")
        download.click()
        expect(page.get_by_role("alert")).to_contain_text("Only the server's own computer")
        page.get_by_label("This is a trial").check()
        with page.expect_download() as saved:
            download.click()
        settings = read_settings(saved.value.path(), DesktopSettings)
        expect(page.locator("#step-2")).to_contain_text("Added so far: desktops.")

        uplink = Uplink(settings, scratch.folder)
        for user, accepted in (("clerk1", False), ("clerk2", True)):
            contact = {"machine": "PC", "user": user, "version": "1", "queued_events": 0, "accepted": accepted}
            uplink.request("POST", "pipelines/desktop/desktops", json=contact)
        click = {"TimestampUTC": "2024-05-01T08:00:00Z", "SystemUser": "clerk2", "EventType": "Left click"}
        uplink.request("POST", "pipelines/desktop/events", json=click)
        uplink.close()
        expect(page.locator("#step-5")).to_contain_text("Events have arrived")
        expect(page.locator(".rollout > .done")).to_have_count(5)
        expect(page.locator("#desktops td:nth-child(5)")).to_have_text(["waits for acceptance", "accepted"])
        assert settings.client_secret not in page.content() + page.url + server.log.read_text()
    assert scratch.files_holding(settings.client_secret) == []
    entries = scratch.rows("select action, detail from meta.audit where action not like 'privacy%' order by 1")
    assert entries == [("client added", "desktops"), ("desktops listed", "")]
