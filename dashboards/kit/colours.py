"""Backgrounds that carry a meaning, and the colours of lines and bars."""

ALARM = "#c4162a"
"""What the person on duty is mentioned for."""
WARNING = "#e8912d"
CALM = "#1d4d3b"
"""Checked, and nothing is wrong."""
UNKNOWN = "#62509c"
NEUTRAL = "#28313f"
"""A fact that is neither good nor bad, or a source that is not configured."""
PLAIN = "transparent"

BLUE = "#5794f2"
GREY = "#8e939e"

AIRFLOW_STATES = {
    "none": PLAIN,
    "success": "#008000",
    "running": "#00ff00",
    "failed": "#ff0000",
    "upstream_failed": "#ffa500",
    "skipped": "#ff69b4",
    "queued": "#808080",
    "scheduled": "#d2b48c",
    "up_for_retry": "#ffd700",
    "up_for_reschedule": "#40e0d0",
    "deferred": "#9370db",
    "other": "#add8e6",
}
