"""Shows a world the way a real installation would: in a database, in task logs, through statsd and Flower."""
