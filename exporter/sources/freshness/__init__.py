"""The newest data of each product metric, from the user's own query."""

from exporter.sources.freshness.settings import FreshnessSettings
from exporter.sources.freshness.source import FreshnessSource

__all__ = ["FreshnessSettings", "FreshnessSource"]
