"""The explorer's tab Conformance, and the pages on which a log gets its model."""

from fastapi import APIRouter

from tracemill.web.conformance import discovery, model_form, results

router = APIRouter()
for module in (results, discovery, model_form):
    router.include_router(module.router)
