"""The pages. They are rendered on the server, keep their state in the address, and act through JSON routes."""

from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi.staticfiles import StaticFiles

from tracemill.server.app import REFUSED
from tracemill.web import (
    accounts,
    builder,
    conformance,
    dashboards,
    definitions,
    desktop,
    entrance,
    explorer,
    first_file,
    home,
    model,
    runs,
    setup,
    tables,
    workload,
)
from tracemill.web.rendering import NotRunYetError

pages = APIRouter(prefix="/rooms/{room}")
for module in (home, dashboards, explorer, conformance, definitions, workload, desktop, runs, tables):
    pages.include_router(module.router)
for module in (first_file, builder, setup, model, accounts):
    pages.include_router(module.router)


def add_pages(app: FastAPI) -> None:
    app.include_router(pages, include_in_schema=False)
    app.include_router(entrance.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    app.exception_handler(NotRunYetError)(lambda _, error: error.page)
    for kind in REFUSED:
        app.exception_handler(kind)(entrance.refusal_page)
