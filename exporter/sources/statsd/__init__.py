"""Mean durations from the raw samples of statsd's timers."""
