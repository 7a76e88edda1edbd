apiVersion: piply/v1
kind: Pipeline
metadata:
  name: extract_flow
spec:
  title: Extract, total and report
  schedule: {every: 15m}
  params:
    orders: {type: integer, default: 5, description: How many orders to make up}
  tasks:
    extract:
      path: scripts/orders.py
      function: extract
      kwargs: {day: "{ds}"}
    total:
      path: scripts/orders.py
      function: total
      depends_on: extract
    report:
      type: cli
      command: echo "{outputs.total.orders} orders worth {outputs.total.amount} on {ds}"
      depends_on: total
