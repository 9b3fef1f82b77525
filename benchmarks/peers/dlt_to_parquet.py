import sys

import dlt
from dlt.sources.sql_database import sql_table

url, out, backend = sys.argv[1:]
options = {"conn": url} if backend == "connectorx" else {}
orders = sql_table(
    url.replace("postgresql:", "postgresql+psycopg2:"),
    table="orders",
    backend=backend,
    backend_kwargs=options,
    chunk_size=100_000,
)
pipeline = dlt.pipeline("orders", pipelines_dir=f"{out}/state", destination=dlt.destinations.filesystem(f"{out}/data"))
pipeline.run(orders, loader_file_format="parquet")
