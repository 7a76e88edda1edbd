# The pipeline, written once. tenants.yaml deploys it three times.
#
#   payments.extract ──► payments.load ──┐
#                                        ├──► report ──► announce
#   refunds.extract ───► refunds.load ───┘
apiVersion: piply/v1
kind: PipelineTemplate
metadata:
  name: revenue
spec:
  description: Load a tenant's ledgers into SQLite and report net revenue by product.
  schedule:
    every: 30s  # short, so that there is something to watch
  retry:
    attempts: 1
    delay_seconds: 5

  variables:
    database: "{output}/warehouse.db"

  params:
    currency:
      description: The currency that the ledgers are kept in.
      choices: [USD, EUR, GBP]
      default: USD

  # Every task runs once for each ledger, with {ledger} and {sign} filled in.
  entities:
    ledger:
      payments: {sign: 1, priority: 1}
      refunds: {sign: -1}

  tasks:
    extract:
      path: scripts/etl.py
      function: extract
      kwargs:
        source: data/{tenant}/{ledger}.csv
        sign: "{sign}"

    load:
      depends_on: [extract]  # refunds.load waits for refunds.extract alone
      pool: warehouse
      path: scripts/etl.py
      function: load
      kwargs:
        database: "{database}"
        ledger: "{ledger}"

    report:
      depends_on: [load]
      entities: false  # once, after every ledger is loaded
      priority: high  # finish a tenant's run before starting on other work
      path: scripts/etl.py
      function: report
      kwargs:
        database: "{database}"
        target: "{output}/revenue.md"
        heading: Net revenue of {tenant} in {currency}, as of {ds}

    announce:
      depends_on: [report]
      entities: false
      type: cli
      command: echo {tenant} made {outputs.report.net} {currency}; cat {outputs.report.path}
