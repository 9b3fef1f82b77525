import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def catalog_setting(request):
    """A line for the top of the settings, for each kind of catalog."""
    if request.param == "sqlite":
        return "catalog:"
    return f"catalog: {request.getfixturevalue('postgres').url}"
