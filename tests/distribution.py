"""Shares the tests out among pytest-xdist's workers, so that no costly fixture is built twice."""

from xdist.scheduler import LoadScopeScheduling

# All the files in each of these folders use one server or project.
SHARING = ("tests/agent/", "tests/analysis/", "tests/desktop/", "tests/server/")
# These files use one served demo.
DEMO_PAGES = ("tests/web/test_frame.py", "tests/web/test_layout.py")
# These start first, so that the run ends with short files and no worker is left to finish a long one alone.
SLOWEST = (
    "tests/store/test_promise.py",
    *SHARING,
    "tests/test_sap_models.py",
    "tests/web/",
    "tests/test_init",
    "tests/test_demo.py",
    "tests/test_user_names.py",
    "tests/pipelines/",
)


class ByFixture(LoadScopeScheduling):
    """Gives a worker one whole file at a time, one whole folder of `SHARING`, or all of `DEMO_PAGES`."""

    def _split_scope(self, nodeid):
        if nodeid.startswith(DEMO_PAGES):
            return DEMO_PAGES[0]
        return next(filter(nodeid.startswith, SHARING), nodeid.partition("::")[0])


def slowest_first(item):
    return next((rank for rank, start in enumerate(SLOWEST) if item.nodeid.startswith(start)), len(SLOWEST))
