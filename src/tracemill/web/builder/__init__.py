"""The event-log builder: from files or published tables to a saved event log."""

from fastapi import APIRouter

router = APIRouter()
