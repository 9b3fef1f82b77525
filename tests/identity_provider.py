"""An OpenID provider in a process of its own. Authlib's server side checks the client, the code and PKCE."""

import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

_FORM = """<!doctype html><link rel="icon" href="data:,"><form method="post"><input name="sub" placeholder="sub">
    <button>Authorize</button> <button name="action" value="deny">Deny</button></form>"""


class IdentityProvider:
    """Its host is `localhost`, so that a browser takes it for another site than a server on 127.0.0.1."""

    def __init__(self, port):
        self.issuer = f"http://localhost:{port}"
        self.http = httpx.Client(base_url=self.issuer, trust_env=False, timeout=60)

    def register(self, *redirect_uris):
        """Returns a new client's id and secret."""
        return self.http.post("/clients", json=redirect_uris).json()

    def knows(self, subject, **claims):
        """The claim `id_token` overrides claims in the ID token alone: None drops one, and `forged` spoils its key."""
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()


@contextmanager
def identity_provider():
    command, environment = [sys.executable, "-P", __file__], os.environ | {"AUTHLIB_INSECURE_TRANSPORT": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        try:
            provider = IdentityProvider(int(process.stdout.readline()))
            with provider.http:
                yield provider
        finally:
            process.terminate()


def _authorization_server(app, clients, answer_for):
    """`answer_for` takes a code and its access token, and returns what else the token endpoint answers."""
    from authlib.integrations.flask_oauth2 import AuthorizationServer
    from authlib.oauth2 import rfc6749, rfc7636

    codes = {}

    @dataclass
    class Client(rfc6749.ClientMixin):
        client_id: str

        def get_client_id(self):
            return self.client_id

        def get_allowed_scope(self, scope):
            return scope

        def check_redirect_uri(self, redirect_uri):
            return redirect_uri in clients[self.client_id]["redirect_uris"]

        def check_client_secret(self, client_secret):
            return client_secret == clients[self.client_id]["secret"]

        def check_endpoint_auth_method(self, method, endpoint):
            return method == "client_secret_basic"

        def check_response_type(self, response_type):
            return response_type == "code"

        def check_grant_type(self, grant_type):
            return grant_type == "authorization_code"

    class Code(rfc6749.AuthorizationCodeMixin):
        def __init__(self, subject, asked):
            self.subject, self.asked = subject, asked
            self.code_challenge, self.code_challenge_method = asked["code_challenge"], asked["code_challenge_method"]

        def get_redirect_uri(self):
            return self.asked["redirect_uri"]

        def get_scope(self):
            return self.asked["scope"]

    class Grant(rfc6749.AuthorizationCodeGrant):
        def save_authorization_code(self, code, request):
            codes[code] = Code(request.user, dict(request.payload.data))

        def query_authorization_code(self, code, client):
            return codes.pop(code, None)

        def delete_authorization_code(self, authorization_code):
            pass

        def authenticate_user(self, authorization_code):
            return authorization_code.subject

    server = AuthorizationServer(
        app,
        query_client=lambda client_id: Client(client_id) if client_id in clients else None,
        save_token=lambda token, request: token.update(answer_for(request.authorization_code, token["access_token"])),
    )
    server.register_grant(Grant, [rfc7636.CodeChallenge()])
    return server


def _serve():
    from flask import Flask, request
    from joserfc import jwk, jwt
    from werkzeug.serving import make_server

    app, clients, users, bearers = Flask(__name__), {}, {}, {}
    key, other_key = (jwk.RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))

    def answer_for(code, access_token):
        user = bearers[access_token] = {"sub": code.subject, **users[code.subject]}
        claims = {"iss": issuer, "aud": code.asked["client_id"], "nonce": code.asked["nonce"], "iat": int(time.time())}
        claims |= {"exp": claims["iat"] + 600, **user, **user.get("id_token", {})}
        given = {name: value for name, value in claims.items() if value is not None}
        return {"id_token": jwt.encode({"alg": "RS256", "kid": "1"}, given, other_key if "forged" in given else key)}

    oauth = _authorization_server(app, clients, answer_for)

    @app.post("/clients")
    def register():
        client_id, secret = secrets.token_hex(8), secrets.token_urlsafe(16)
        clients[client_id] = {"secret": secret, "redirect_uris": request.json}
        return [client_id, secret]

    @app.put("/users/<subject>")
    def set_claims(subject):
        users[subject] = request.json
        return ""

    @app.get("/.well-known/openid-configuration")
    def discovery():
        endpoints = {f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token", "userinfo")}
        return {"issuer": issuer, "jwks_uri": f"{issuer}/keys", **endpoints}

    @app.get("/keys")
    def keys():
        return {"keys": [key.as_dict(private=False)]}

    @app.route("/authorization", methods=["GET", "POST"])
    def authorize():
        grant = oauth.get_consent_grant()
        if request.method == "GET":
            return _FORM
        user = None if request.form.get("action") == "deny" else request.form["sub"]
        return oauth.create_authorization_response(grant=grant, grant_user=user)

    @app.post("/token")
    def token():
        return oauth.create_token_response()

    @app.get("/userinfo")
    def userinfo():
        return bearers[request.authorization.token]

    server = make_server("127.0.0.1", 0, app, threaded=True)
    issuer = f"http://localhost:{server.port}"
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve()
