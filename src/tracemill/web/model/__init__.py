"""The data model: which of a source's tables an extract loads, and how."""

from fastapi import APIRouter

from tracemill.web.model import pages, saving

router = APIRouter()
for module in (pages, saving):
    router.include_router(module.router, prefix="/model")
