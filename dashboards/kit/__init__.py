"""What both dashboards are made of: a thin layer over grafanalib, and panels that say why they are empty."""
