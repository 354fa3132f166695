"""The hourly check, the freshness report, the handover note and the weekly review."""
