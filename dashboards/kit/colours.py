"""Backgrounds that carry a meaning, and the colours of lines and bars."""

ALARM = "#c4162a"
"""What the person on duty is mentioned for."""
WARNING = "#b8660b"
CALM = "#1d4d3b"
"""Checked, and nothing is wrong."""
UNKNOWN = "#62509c"
NEUTRAL = "#28313f"
"""A fact that is neither good nor bad, or a source that is not configured."""
PLAIN = "transparent"

BLUE = "#5794f2"
DIM_BLUE = "#31486e"
ORANGE = "#ff9830"
GREY = "#8e939e"

# Lime and orange are lightened just enough for Grafana to write on them in black.
AIRFLOW_STATES = {
    "none": PLAIN,
    "success": "#008000",
    "running": "#5cff5c",
    "failed": "#ff0000",
    "upstream_failed": "#ffb020",
    "skipped": "#ff69b4",
    "queued": "#808080",
    "scheduled": "#d2b48c",
    "up_for_retry": "#ffd700",
    "up_for_reschedule": "#40e0d0",
    "deferred": "#9370db",
    "other": "#add8e6",
}
MARK = "#e6e6f0"
"""Of a moment on a graph. It is no verdict, so it has no hue."""
