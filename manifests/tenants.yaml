# One deployment a tenant. Each says only how it differs from the template.
# Change something while piply is running, save, and watch `piply list`.
apiVersion: piply/v1
kind: PipelineDeployment
metadata:
  name: acme_revenue
  labels: {plan: enterprise}
spec:
  template: revenue
  tenant: acme
  priority: 10  # when tenants compete for a free slot, acme goes first
---
apiVersion: piply/v1
kind: PipelineDeployment
metadata:
  name: globex_revenue
  labels: {plan: standard}
spec:
  template: revenue
  tenant: globex
  timezone: Europe/Berlin
  variables:
    currency: EUR
  entities:
    ledger:  # mappings merge, so this is a third ledger
      chargebacks: {sign: -1}
---
apiVersion: piply/v1
kind: PipelineDeployment
metadata:
  name: initech_revenue
  labels: {plan: standard}
spec:
  template: revenue
  tenant: initech
  schedule: "* * * * *"  # a schedule replaces the template's
  entities:
    ledger:
      refunds: null  # null removes: initech gives no refunds
