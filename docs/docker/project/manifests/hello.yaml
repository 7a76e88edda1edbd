apiVersion: piply/v1
kind: Pipeline
metadata: {name: hello}
spec:
  queue: etl
  entities: {region: [eu, us, asia]}
  tasks:
    greet: {type: cli, command: "echo {region} ran on $(hostname)"}
