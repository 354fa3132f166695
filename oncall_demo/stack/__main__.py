from airflow_oncall.memory import importing

with importing():
    from oncall_demo.stack.commands import main

main()
