"""Starts the `airflow-oncall` command line, with garbage collection off during the imports."""

import gc


def main() -> None:
    # All that the imports create stays alive. Searching it for garbage would take a third of a short command's time.
    gc.disable()
    from airflow_oncall import cli

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
