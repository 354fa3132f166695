"""Reads how recent each product metric's data is, by running the user's own SQL query."""

from exporter.sources.freshness.settings import FreshnessSettings
from exporter.sources.freshness.source import FreshnessSource

__all__ = ["FreshnessSettings", "FreshnessSource"]
