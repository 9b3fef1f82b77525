"""A project on generated data, to try tracemill on."""

from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path

from tracemill.demo.automic import write_automic
from tracemill.demo.desktop import workdays, write_recordings
from tracemill.demo.erp import write_erp
from tracemill.demo.reference_model import PURCHASING
from tracemill.demo.story import simulate
from tracemill.errors import SettingsError
from tracemill.project.starter.sap import model_settings, with_reference_model

__all__ = ["write_demo"]

SPAN = timedelta(days=182)


def write_demo(folder: Path, *, now: datetime | None = None) -> None:
    """Writes purchasing, its desktop work and its batch up to `now`, with settings, into a new or empty folder."""
    now = now or datetime.now(UTC)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"Cannot make the folder {folder}: {error.strerror}. Choose another one.") from error
    if any(folder.iterdir()):
        raise SettingsError(f"{folder} is not empty. Give the demo a new or empty folder.")
    orders = simulate(now - SPAN, now)
    write_erp(folder / "erp.db", orders)
    write_recordings(folder / "recordings" / "clerks.csv", workdays(orders, now), now)
    write_automic(folder / "automic.db", now)
    write_settings(folder)


def write_settings(folder: Path) -> None:
    """Writes tracemill.yaml, with purchase-to-pay for the folder's erp.db and the other pipelines, and a BPMN model."""
    extension = files(__name__).joinpath("tracemill.yaml.jinja").read_text("utf-8")
    text, _ = model_settings("sap-p2p", str(folder / "erp.db"), folder, extension=extension)
    (folder / "tracemill.yaml").write_text(with_reference_model(PURCHASING, text, folder), "utf-8")
