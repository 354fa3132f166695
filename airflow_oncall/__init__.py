"""The front door: command line, config file, HTTP server and wiring."""

from importlib.metadata import version

__version__ = version("airflow-oncall")
