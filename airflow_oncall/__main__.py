"""Starts the `airflow-oncall` command line, with garbage collection off during the imports."""

from airflow_oncall.memory import importing


def main() -> None:
    with importing():
        from airflow_oncall import cli
    cli.main()


if __name__ == "__main__":
    main()
