# For teams that keep their deployments in Prefect's own format. `edgeproof deploy` does the same from a study file.
# With `edgeproof up` running:  edgeproof prefect deploy --all --prefect-file deployments/prefect.yaml
name: edgeproof

pull: []  # workers run their installed edgeproof

deployments:
  - name: shelf
    entrypoint: edgeproof.flows.study.run_study
    tags: [edgeproof]  # the automation that clears dead runs looks for it
    work_pool: {name: studies}
    enforce_parameter_schema: false  # edgeproof checks the study itself, and its messages name the fix
    schedules:
      - {cron: "0 2 * * *", timezone: UTC}
    parameters:
      remeasure: false
      study:  # the keys of a study file, with absolute paths
        name: shelf
        dataset: {path: /data/shelf}
        models:
          - {name: resnet18, weights: "timm:resnet18.a1_in1k"}
        targets:
          - {name: orin, runtime: tensorrt, pool: jetson}
        requirements: {top1: 0.90, p99_ms: 30}
