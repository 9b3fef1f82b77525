"""Jobs that misbehave. They tell how far they are by files in `signs`."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path

from tests.scratch import wait_for

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
"""For a worker that is to find this module."""


@dataclass
class Endless:
    signs: Path

    def __call__(self, db, out):
        (self.signs / f"begun {out.name}").touch()
        try:
            db.execute("select sum(hash(i)) from range(1000000000000) _(i)")
        finally:
            (self.signs / f"ended {out.name}").touch()


@dataclass
class StallingOnce:
    """The first attempt waits until a second has written its file, and then writes wrong rows under the same name."""

    signs: Path

    def __call__(self, db, out):
        from distributed import get_worker

        file = out / "rows.parquet"
        if (self.signs / "stalled").exists():
            db.execute(f"copy (select 'right' as verdict) to '{file}'")
            (self.signs / "repeated").touch()
            self._await("wrote late")
        else:
            (self.signs / "address").write_text(get_worker().address)
            (self.signs / "address").rename(self.signs / "stalled")
            self._await("repeated")
            db.execute(f"copy (select 'wrong' as verdict) to '{file}'")
            (self.signs / "wrote late").touch()
        return [("rows", file)]

    def _await(self, sign):
        wait_for((self.signs / sign).exists, seconds=20)


def timing_out(db, out):
    raise OSError(errno.ETIMEDOUT, "The shared folder timed out")
