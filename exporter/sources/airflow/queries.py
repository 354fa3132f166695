from exporter.sources.airflow.inventory import InventoryQueries
from exporter.sources.airflow.runs import RunQueries
from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow.structure import StructureQueries
from exporter.sources.airflow.tasks import TaskQueries
from exporter.sources.airflow.waits import WaitQueries


class Queries:
    """All the reader's queries. They are built once per schema, since building a query costs more than running it."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.inventory = InventoryQueries(schema)
        self.runs = RunQueries(schema)
        self.tasks = TaskQueries(schema)
        self.structures = StructureQueries(schema)
        self.waits = WaitQueries(schema)
