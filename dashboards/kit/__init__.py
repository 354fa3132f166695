"""Building blocks for the dashboards: a thin layer over grafanalib, and panels that say why they are empty."""
