# What every pipeline in this folder shares. Relative paths start here.
apiVersion: piply/v1
kind: Workspace
metadata:
  name: billing
spec:
  title: Billing
  variables:
    # Variables resolve last, so each tenant gets a folder of its own.
    output: "{project_root}/output/{tenant}"
  pools:
    warehouse: 2  # at most two loads at once, across all tenants
