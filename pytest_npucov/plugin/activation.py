"""Switches the checks on for a run that asked for them."""

import pytest

from pytest_npucov.plugin.collection import Collection
from pytest_npucov.plugin.messages import Courier
from pytest_npucov.plugin.project import project_of
from pytest_npucov.plugin.results import Results
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import os_errors_explained


def activate(config: pytest.Config) -> None:
    project, register = project_of(config), config.pluginmanager.register
    try:
        if not config.pluginmanager.hasplugin("syrupy"):
            remedy = "Do not turn it off. If pytest-snapshot clashes with it, give -p no:snapshot."
            raise NpucovError("--npucov", "needs the syrupy plugin", remedy)
        with os_errors_explained():
            register(Collection(project, project.selected), "npucov-collection")
        register(Courier(), "npucov-courier")
        if not hasattr(config, "workerinput"):
            with os_errors_explained():
                register(Results(project), "npucov-results")
    except NpucovError as error:
        raise pytest.UsageError(str(error)) from None
    if config.pluginmanager.hasplugin("xdist") and getattr(config.option, "dist", "no") != "no":
        from pytest_npucov.plugin.scheduling import Scheduling

        register(Scheduling(project), "npucov-scheduling")
