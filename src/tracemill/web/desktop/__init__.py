"""Desktop work: what a task-mining pipeline has found, its rules, and the desktops that send to it."""

from fastapi import APIRouter

from tracemill.web.desktop import automation, editor, rollout, views

router = APIRouter()
router.include_router(views.router)
router.include_router(automation.router)
router.include_router(editor.router)
router.include_router(rollout.router)
