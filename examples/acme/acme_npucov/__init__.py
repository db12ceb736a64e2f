"""Each entry point is the path of a TOML file that this package ships."""

from pathlib import Path

DIALECT = Path(__file__).with_name("dialect.toml")
PIPELINE = Path(__file__).with_name("pipeline.toml")
TARGET = Path(__file__).with_name("acme-one.toml")
