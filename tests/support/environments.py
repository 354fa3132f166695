"""Programs that need a Python environment of their own: `python -m tests.support.environments [NAME...]`."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.servers import missing

FOLDER = Path(__file__).parents[2] / ".envs"
PACKAGES = {
    "synapse": ["matrix-synapse"],
    "data-tools": ["asyncssh", "dbt-core<1.11", "dbt-postgres", "duckdb", "pandas"],
    "airflow-3.4": [
        "apache-airflow-core[statsd]==3.4.1",
        "psycopg2-binary",
        "psycopg[binary]",
        "asyncpg",
        "--excludes=airflow-meta-package.txt",
    ],
    "airflow-3.3": ["apache-airflow[postgres,statsd]==3.3.2"],
    # The next five are for the REST reader. On Airflow 3, a login that sees only some DAGs needs the FAB provider.
    "airflow-3.4-fab": [
        "apache-airflow-core==3.4.1",
        "apache-airflow-providers-fab",
        "psycopg2-binary",
        "psycopg[binary]",
        "asyncpg",
        "--excludes=airflow-meta-package.txt",
    ],
    "airflow-3.3-fab": ["apache-airflow[postgres,fab]==3.3.2"],
    "airflow-3.2": ["apache-airflow[postgres,fab]==3.2.2", "--exclude-newer=2026-06-15"],
    "airflow-3.0": ["apache-airflow[postgres,fab]==3.0.6", "--exclude-newer=2025-09-01"],
    "airflow-2.7": ["apache-airflow==2.7.3", "psycopg2-binary", "--exclude-newer=2023-11-07"],
    "airflow-3.3-git": ["apache-airflow[postgres,fab]==3.3.2", "apache-airflow-providers-git"],
    "airflow-exporter": ["apache-airflow[postgres]==3.3.2", "airflow-exporter==2.1.0"],
    "airflow-2.11": ["apache-airflow[postgres,statsd]==2.11.2", "cryptography<47"],
    # Its dependencies have no upper bounds, so take them as they were when it came out.
    "airflow-2.3": ["apache-airflow==2.3.4", "psycopg2-binary", "--exclude-newer=2022-09-01"],
    "airflow-1.10": [
        "apache-airflow[postgres,statsd]==1.10.15",
        "sqlalchemy==1.3.24",
        "flask-sqlalchemy==2.4.4",
        "wtforms==2.3.3",
        "markupsafe==2.0.1",
        "itsdangerous==1.1.0",
        "marshmallow==2.21.0",
        "setuptools<60",
        "cryptography<47",
        "numpy<2",
    ],
}
NEED_PYTHON_3_9 = ("airflow-1.10", "airflow-2.3")


def environment(name):
    """Its bin folder."""
    if not (FOLDER / name / "installed").exists():
        missing(name, f"python -m tests.support.environments {name}")
    return FOLDER / name / "bin"


def install(name):
    folder, wanted = FOLDER / name, "\n".join(PACKAGES[name])
    if (folder / "installed").exists() and (folder / "installed").read_text() == wanted:
        return
    uv = [sys.executable, "-m", "uv", "--quiet"]
    shutil.rmtree(folder, ignore_errors=True)
    if name not in NEED_PYTHON_3_9:
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    elif shutil.which("micromamba"):
        subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "python=3.9"], check=True)
    else:
        subprocess.run([*uv, "venv", "--python", "3.9", folder], check=True)
    command = [*uv, "pip", "install", "--python", folder / "bin/python", *PACKAGES[name]]
    subprocess.run(command, check=True, cwd=Path(__file__).parent)
    (folder / "installed").write_text(wanted)


if __name__ == "__main__":
    for argument in sys.argv[1:] or PACKAGES:
        install(argument)
