"""Installs the dashboards and alert rules in Grafana, as provisioning files or through its API."""
