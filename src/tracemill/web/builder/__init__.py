"""The event-log builder: from files or published tables to a saved event log."""

from fastapi import APIRouter

from tracemill.web.builder import drafts, inputs, pages

router = APIRouter()
for module in (pages, inputs, drafts):
    router.include_router(module.router, prefix="/builder")
