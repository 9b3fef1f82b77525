import sys

import connectorx
import pyarrow.parquet

url, out = sys.argv[1:]
table = connectorx.read_sql(url, "select * from orders", return_type="arrow", partition_on="id", partition_num=2)
pyarrow.parquet.write_table(table, f"{out}/orders.parquet")
