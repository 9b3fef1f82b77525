"""A real agent process."""

import json
import os
import subprocess
import time

from tests.scratch import Scratch, wait_for
from tracemill.agent.editing import change_setting
from tracemill.agent.status import StatusFile, edition_of


class Agent(Scratch):
    """Adds its own client to the server's first room. After `kill` or `stop`, `start` brings it back."""

    def __init__(self, folder, served_by, name="plant-1", *, environment=(), **settings):
        super().__init__(folder)
        self.settings = {
            "server": served_by.url,
            "room": served_by.scratches[0].open().name,
            **served_by.add_client(name, "agent"),
            "poll_seconds": 0.5,
            "reconnect_seconds": 0.1,
            **settings,
        }
        self.config = self.write("agent.yaml", json.dumps(self.settings))
        self.config.chmod(0o600)
        self.log = folder / "agent.log"
        self._environment = os.environ | {"NO_PROXY": "127.0.0.1"} | dict(environment)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Returns after its first try to log on."""
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command("agent", "run"), stdout=log, stderr=log, env=self._environment)
        deadline = time.monotonic() + 60
        while not ((status := self.status()) and (status.online or status.problem)):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.1)
        return self

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(60) == 0
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def set(self, key, value):
        return change_setting(self.config, key, value if isinstance(value, str) else json.dumps(value))

    def restore_settings(self):
        self.config.write_text(json.dumps(self.settings))
        wait_for(lambda: self.status().edition == edition_of(self.config))

    def status(self):
        return StatusFile(self.folder / "data").read()

    def spooled(self):
        return [name for _, _, names in os.walk(self.folder / "data/spool") for name in names]

    def wait_until_idle(self):
        wait_for(lambda: (status := self.status()).online and not status.jobs and not self.spooled())
