"""Forms for sources, SAP templates, workloads and task-mining pipelines."""

from fastapi import APIRouter

router = APIRouter()
