# What VictoriaMetrics scrapes in the compose stack.
global:
  scrape_interval: 30s
scrape_configs:
  - job_name: airflow-oncall
    static_configs:
      - targets: ["exporter:9112"]
  - job_name: statsd
    static_configs:
      - targets: ["statsd-exporter:9102"]
