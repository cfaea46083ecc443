"""`pytest --spa`. pytest loads this in every run, so it imports Spa only when it is switched on."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("spa", "Spa, the debugger for PySpark")
    group.addoption(
        "--spa",
        action="store_true",
        help="arm each test, and report the failing record in place of the JVM's trace",
    )
    group.addoption(
        "--spa-save",
        metavar="DIR",
        help="as --spa, and write a .spa file there for each test that Spark fails",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.option.spa or config.option.spa_save is not None:
        from spa_jupyter.cli.pytest_plugin import install

        install(config)
