import sys

import dlt
from dlt.sources.sql_database import sql_table

url, out = sys.argv[1:]
orders = sql_table(
    url.replace("postgresql:", "postgresql+psycopg2:"),
    table="orders",
    backend="connectorx",
    backend_kwargs={"conn": url},
    chunk_size=100_000,
)
pipeline = dlt.pipeline("orders", pipelines_dir=f"{out}/state", destination=dlt.destinations.filesystem(f"{out}/data"))
pipeline.run(orders, loader_file_format="parquet")
