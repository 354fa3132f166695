"""The dashboards' colours: backgrounds that show a severity, and the colours of lines, bars and task states."""

ALARM = "#c4162a"
"""The background for problems that page the person on duty."""
WARNING = "#b8660b"
CALM = "#1d4d3b"
"""The background for something that was checked and is fine."""
UNKNOWN = "#62509c"
NEUTRAL = "#28313f"
"""The background for a fact that is neither good nor bad, or for a source that is not configured."""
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
"""The colour of a line that marks a moment on a graph. It is near white, because it means neither good nor bad."""
