from airflow_oncall.cli import main

main()
