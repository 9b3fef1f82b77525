"""Desktop work: what a task-mining pipeline has found, and the rules by which it finds it."""

from fastapi import APIRouter

from tracemill.web.desktop import editor, views

router = APIRouter()
router.include_router(views.router)
router.include_router(editor.router)
