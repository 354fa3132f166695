# `docker compose up`, then open http://localhost:3000. It watches a simulated warehouse,
# or a real Airflow once .env or deploy/local/airflow-oncall.yaml names one. See docs/deployment.md.

# Given to every service that holds or serves data, so that all are replaced when it changes.
x-which-airflow: &which-airflow
  AIRFLOW_ONCALL_AIRFLOW__DATABASE_URL: ${AIRFLOW_DATABASE_URL:-}

x-oncall: &oncall
  build: .
  environment:
    <<: *which-airflow
    AIRFLOW_ONCALL_STATSD__QUERY_URL: http://victoriametrics:8428
    AIRFLOW_ONCALL_GRAFANA__DATASOURCE_URL: http://victoriametrics:8428
    AIRFLOW_ONCALL_GRAFANA__DASHBOARDS_PATH: /var/lib/grafana-files/dashboards
    # For MWAA and Cloud Composer. Without these files, the machine's own cloud identity is used.
    AWS_CONFIG_FILE: /etc/oncall/local/aws-config
    AWS_SHARED_CREDENTIALS_FILE: /etc/oncall/local/aws-credentials
    GOOGLE_APPLICATION_CREDENTIALS: ${GOOGLE_CREDENTIALS_FILE:-}
  volumes:
    - oncall:/var/lib/oncall
    - grafana-files:/var/lib/grafana-files
    - postgres-socket:/run/postgresql
    - which-airflow:/var/lib/which-airflow
    - ./deploy:/etc/oncall:ro

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 24

services:
  # Holds the simulated warehouse. It has no network and so needs no password: it is reached through its socket.
  postgres:
    image: postgres:17.9
    network_mode: none
    environment:
      POSTGRES_DB: warehouse
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-socket:/var/run/postgresql
    healthcheck:
      <<: *health
      # By TCP, as the temporary server of the first start answers on the socket too.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=postgres]
    restart: unless-stopped

  statsd-exporter:
    image: prom/statsd-exporter:v0.31.0
    command:
      - --statsd.mapping-config=/etc/oncall/statsd-mapping.yml
      - --statsd.listen-udp=:9125
      - --web.listen-address=:9102
    environment: *which-airflow
    ports:
      - ${STATSD_ADDRESS:-127.0.0.1}:9125:9125/udp
    volumes:
      - ./deploy/statsd-mapping.yml:/etc/oncall/statsd-mapping.yml:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9102/-/healthy"]
    restart: unless-stopped

  # Decides between a real Airflow and the simulation, before anything stores data.
  choose:
    <<: *oncall
    entrypoint: [python, -m, oncall_demo.stack]
    command:
      - choose
      - --own-config=/etc/oncall/local/airflow-oncall.yaml
      - --choice=/var/lib/which-airflow/suffix

  # It has no login, so its port is not published, and deleting needs a key that nobody has.
  # Real and simulated samples are kept in different folders.
  victoriametrics:
    image: victoriametrics/victoria-metrics:v1.156.0
    entrypoint: [sh, -c]
    command:
      - >-
        exec /victoria-metrics-prod
        -httpListenAddr=:8428
        -storageDataPath=/storage/metrics$$(cat /var/lib/which-airflow/suffix)
        -promscrape.config=/etc/oncall/scrape.yml
        -search.minStalenessInterval=5m
        -deleteAuthKey=$$(cat /proc/sys/kernel/random/uuid)
    environment: *which-airflow
    volumes:
      - victoriametrics:/storage
      - which-airflow:/var/lib/which-airflow:ro
      - ./deploy/scrape.yml:/etc/oncall/scrape.yml:ro
    depends_on:
      choose: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8428/health"]
    restart: unless-stopped

  prepare:
    <<: *oncall
    entrypoint: [python, -m, oncall_demo.stack]
    command:
      - prepare
      - --config=/var/lib/oncall/airflow-oncall.yaml
      - --own-config=/etc/oncall/local/airflow-oncall.yaml
      - --choice=/var/lib/which-airflow/suffix
      - --password-file=/var/lib/grafana-files/admin-password
      - --warehouse-url=postgresql://postgres@/warehouse?host=/run/postgresql
      - --flower-url=http://simulator:5555
      - --store-url=http://victoriametrics:8428
      - --scrape-config=/etc/oncall/scrape.yml
    depends_on:
      postgres: {condition: service_healthy}
      victoriametrics: {condition: service_healthy}

  simulator:
    <<: *oncall
    entrypoint: [python, -m, oncall_demo.stack]
    command:
      - simulate
      - --choice=/var/lib/which-airflow/suffix
      - --config=/var/lib/oncall/airflow-oncall.yaml
      - --warehouse-url=postgresql://postgres@/warehouse?host=/run/postgresql
      - --flower-listen=0.0.0.0:5555
      - --statsd-host=statsd-exporter
      - --statsd-port=9125
    depends_on:
      prepare: {condition: service_completed_successfully}
      statsd-exporter: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5555/api/workers')"]
    restart: on-failure

  exporter:
    <<: *oncall
    command: [serve, --config=/var/lib/oncall/airflow-oncall.yaml, "--listen=0.0.0.0:9112"]
    ports:
      - 127.0.0.1:9112:9112
    extra_hosts:
      - host.docker.internal:host-gateway
    depends_on:
      prepare: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9112/-/healthy')"]
    restart: unless-stopped

  grafana-build:
    <<: *oncall
    command: [grafana, build, /var/lib/grafana-files, --config=/var/lib/oncall/airflow-oncall.yaml]
    depends_on:
      prepare: {condition: service_completed_successfully}

  grafana:
    image: grafana/grafana:12.4.10
    environment:
      GF_PATHS_PROVISIONING: /var/lib/grafana-files/provisioning
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana-files/dashboards/airflow-oncall.json
      GF_SECURITY_ADMIN_PASSWORD__FILE: /var/lib/grafana-files/admin-password
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SERVER_ROOT_URL: ${GRAFANA_URL:-http://localhost:3000}
      GF_SMTP_ENABLED: ${GF_SMTP_ENABLED:-false}
      GF_SMTP_HOST: ${GF_SMTP_HOST:-}
      GF_SMTP_USER: ${GF_SMTP_USER:-}
      GF_SMTP_PASSWORD: ${GF_SMTP_PASSWORD:-}
      GF_SMTP_FROM_ADDRESS: ${GF_SMTP_FROM_ADDRESS:-}
    ports:
      - ${GRAFANA_ADDRESS:-127.0.0.1}:3000:3000
    volumes:
      - grafana:/var/lib/grafana
      - grafana-files:/var/lib/grafana-files:ro
    depends_on:
      grafana-build: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:3000/api/health"]
    restart: unless-stopped

volumes:
  grafana:
  grafana-files:
  oncall:
  postgres:
  postgres-socket:
  victoriametrics:
  which-airflow:
