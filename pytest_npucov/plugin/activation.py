"""Switches the checks on for a run that asked for them."""

import pytest

from pytest_npucov.plugin.collection import Collection
from pytest_npucov.plugin.messages import Courier
from pytest_npucov.plugin.project import project_of
from pytest_npucov.plugin.results import Results
from pytest_npucov.support.errors import NpucovError


def activate(config: pytest.Config) -> None:
    project, register = project_of(config), config.pluginmanager.register
    try:
        if not config.pluginmanager.hasplugin("syrupy"):
            raise NpucovError("--npucov", "needs the syrupy plugin", "Do not turn it off with -p.")
        register(Collection(project, project.selected), "npucov-collection")
        register(Courier(), "npucov-courier")
        if not hasattr(config, "workerinput"):
            register(Results(project), "npucov-results")
    except NpucovError as error:
        raise pytest.UsageError(str(error)) from None
    if config.pluginmanager.hasplugin("xdist") and getattr(config.option, "dist", "no") != "no":
        from pytest_npucov.plugin.scheduling import Scheduling

        register(Scheduling(project), "npucov-scheduling")
