"""Managing accounts over HTTP and from the command line, without locking the owner out."""

import re
import socket
from contextlib import closing

import pytest

from tests.serving import PASSWORD
from tracemill.errors import SettingsError
from tracemill.server.room import Room
from tracemill.server.serving import _announce


def test_the_link_is_printed_until_an_admin_has_a_password(scratch, capsys):
    def start_prints_a_link():
        with closing(Room(scratch.folder)) as room, socket.create_server(("127.0.0.1", 0)) as listener:
            _announce([room], listener, secure=False)
            link = re.search(r"/welcome/acme/(\S+)", capsys.readouterr().out)
            return bool(link) and room.project.accounts.bearer(link[1], "link").role == "admin"

    scratch.configure("name: acme\nsso: {issuer: 'https://login.example', client_id: c, roles: {admin: it}}")
    assert "No admin has a password" in scratch.cli("users", "add", "guest", "--role", "viewer").stderr
    scratch.cli("users", "role", "guest", "analyst")
    with scratch.open() as project:
        project.accounts.admit("https://login.example", "1", "boss", "admin")
    assert start_prints_a_link()
    assert scratch.cli("users", "role", "guest", "admin").stderr == ""
    assert not start_prints_a_link()
    scratch.cli("users", "remove", "guest")
    assert start_prints_a_link()
    assert scratch.rows("select account, action, detail from meta.audit order by recorded_at") == [
        (None, "user added", "guest as viewer"),
        (None, "role changed", "guest to analyst"),
        (None, "role changed", "guest to admin"),
        (None, "user removed", "guest"),
    ]


def test_a_providers_admin_does_not_replace_the_last_one_with_a_password(scratch):
    scratch.configure("name: acme")
    with scratch.open() as project:
        accounts = project.accounts
        accounts.admit("https://login.example", "1", "remote", "admin")
        with pytest.raises(SettingsError, match="remote is the last admin"):
            accounts.remove("user", "remote", keep_an_admin=True)
        accounts.add_user("local", "admin", PASSWORD)
        with pytest.raises(SettingsError, match="local is the last admin with a password"):
            accounts.set_role("local", "viewer", keep_an_admin=True)
        accounts.remove("user", "remote", keep_an_admin=True)
        assert [user.name for user in accounts.all("user")] == ["local"]


def test_users_are_managed_over_http_and_each_change_is_audited(site):
    admin, person = site.server.caller("admin", site.other), site.server.caller(None, site.other)
    room = str(admin.base_url).replace("/api/v1/", "/rooms/")
    users = f"{room}accounts/users"
    assert "last admin" in admin.delete(f"{users}/admin").text
    assert "last admin" in admin.put(f"{users}/admin/role", json={"role": "analyst"}).text

    new = {"name": " clerk+1@acme ", "role": "viewer", "password": PASSWORD}
    assert "too short" in admin.post(users, json=new | {"password": "short"}).text
    assert [admin.post(users, json=new).status_code for _ in range(2)] == [204, 400]
    session = person.post("session", json={"name": "clerk+1@acme", "password": PASSWORD}).json()
    assert person.get(f"{room}builder").status_code == 403
    admin.put(f"{users}/clerk+1@acme/role", json={"role": "analyst"})
    assert person.get(f"{room}builder").status_code == 200

    def change(**form):
        usual = {"current": PASSWORD, "password": "another long one", "repeated": "another long one"}
        return person.put(f"{room}account/password", json=usual | form, headers={"X-CSRF-Token": session["csrf_token"]})

    assert "differ" in change(repeated="a third long one").text
    assert change(current="wrong").json() == {"detail": "The current password is wrong."}
    assert (change().status_code, person.get("status").status_code) == (204, 200)
    assert person.get("status", headers={"Authorization": f"Bearer {session['access_token']}"}).status_code == 401

    admin.put(f"{users}/clerk+1@acme/password", json={"password": PASSWORD})
    assert person.get("status").status_code == 401
    assert admin.delete(f"{users}/clerk+1@acme").status_code == 204
    assert site.other.rows(
        "select account, action from meta.audit where detail like 'clerk%' order by recorded_at"
    ) == [
        ("admin", "user added"),
        ("admin", "role changed"),
        ("clerk+1@acme", "password changed"),
        ("admin", "password changed"),
        ("admin", "user removed"),
    ]
