"""Users, clients and agents."""

from fastapi import APIRouter

router = APIRouter()
