FROM python:3.13.7-slim-bookworm

COPY . /source
RUN pip install --no-cache-dir '/source[apprise,aws,google,mysql]' \
    && useradd --uid 10001 oncall \
    && install -d -o oncall -g oncall /var/lib/oncall /var/lib/grafana-files /var/lib/which-airflow

ENV PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/lib/oncall
EXPOSE 9112
ENTRYPOINT ["airflow-oncall"]
CMD ["serve", "--listen=0.0.0.0:9112"]
