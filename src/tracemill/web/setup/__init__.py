"""The pages on which an admin sets up sources, SAP templates, workloads and task mining."""

from fastapi import APIRouter

from tracemill.web.setup import overview, removal, sap_template, sources, task_mining, workload

router = APIRouter()
for module in (overview, sources, sap_template, workload, task_mining, removal):
    router.include_router(module.router, prefix="/sources")
