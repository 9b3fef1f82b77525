"""Users, clients and agents, and single sign-on."""

from fastapi import APIRouter

from tracemill.web.accounts import clients, provider_settings, provider_sign_in, users

router = APIRouter()
for module in (users, clients, provider_settings, provider_sign_in):
    router.include_router(module.router)
