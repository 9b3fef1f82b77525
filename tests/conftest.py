"""Real database servers, started once, and a fresh database on them for each test."""

import os

import pytest

from tests import servers


def _started(server):
    try:
        with server() as running:
            yield running
    except servers.NotInstalledError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def postgres_server():
    yield from _started(servers.postgres_server)


@pytest.fixture(scope="session")
def mariadb_server():
    yield from _started(servers.mariadb_server)


@pytest.fixture
def postgres(postgres_server):
    with postgres_server.database() as database:
        yield database


@pytest.fixture
def mariadb(mariadb_server):
    with mariadb_server.database() as database:
        yield database
