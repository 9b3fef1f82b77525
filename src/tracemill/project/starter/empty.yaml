# Replace each {} with the example below it and adapt that. Then `tracemill check` and `tracemill run`.
version: 1
timezone: UTC  # of times that are written without a zone, such as Europe/Berlin

sources: {}
#  erp: {type: sql, url: "postgresql://reader:${ERP_PASSWORD}@db/erp"}  # ${NAME} comes from the environment
#  drop: {type: files, path: exports}

pipelines: {}
#  raw:
#    type: extract
#    source: erp
#    tables:
#      orders: {key: [id], cursor: [changed_at], lookback: 1h}  # later runs read only what changed
#      steps: {from: order_steps}                               # no cursor: each run replaces the table
#  process:
#    type: eventlog
#    events:
#      - {table: raw.orders, case: id, activity: {value: Create order}, time: created_at}
#      - {table: raw.steps, case: order_id, activity: step, time: done_at, resource: done_by}
#    case_attributes:
#      - {table: raw.orders, case: id, columns: [vendor, amount]}
