"""Files that are copied into Airflow. They need only Airflow and the standard library, from Python 3.6 on."""
