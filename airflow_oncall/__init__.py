"""The program's entry points: the command line, the config file, the HTTP server, and the code that joins them."""

from importlib.metadata import version

__version__ = version("airflow-oncall")
