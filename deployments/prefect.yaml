# From the project's root, with PREFECT_API_URL and MLFLOW_TRACKING_URI set:
#
#   prefect variable set inspection_costs '{"false_positive": 50, "false_negative": 450}'
#   prefect work-pool create opmetrics --type process
#   prefect deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool opmetrics
name: inspection

build:
  - prefect.deployments.steps.run_shell_script:
      id: root
      script: pwd
      stream_output: false

# The worker runs in the folder that was deployed from. On another machine, clone it here instead.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ root.stdout }}"

definitions:
  defaults: &defaults
    name: inspection
    work_pool:
      name: opmetrics
    concurrency_limit: 1
    parameters:
      policy: deployments/policy.yaml

# To switch a schedule off, add `active: false` beside its cron line.
deployments:
  # Trains on Mondays, and calls the gate itself.
  - <<: *defaults
    entrypoint: flows/retrain.py:retrain
    schedules:
      - cron: "0 3 * * 1"

  # Judges the newest version above the champion, whoever registered it.
  - <<: *defaults
    entrypoint: opmetrics.flows:gate
    schedules:
      - cron: "0 * * * *"

  # Notices an edited policy, a cost change whose event was lost, and a moved base rate.
  - <<: *defaults
    entrypoint: opmetrics.flows:watch
    schedules:
      - cron: "30 * * * *"

  # Prices production's rows, and emits opmetrics.cost-overrun. It ends as Skipped until the policy
  # has watch.recent and columns.time.
  - <<: *defaults
    entrypoint: opmetrics.flows:actuals
    parameters:
      policy: deployments/policy.yaml
      scheduled: true
    schedules:
      - cron: "45 5 * * *"

  - <<: *defaults
    entrypoint: opmetrics.flows:rethreshold
    parameters:
      policy: deployments/policy.yaml
      scheduled: true
    triggers:
      - type: event
        expect: [prefect.variable.created, prefect.variable.updated]
        match:
          prefect.resource.name: inspection_costs

  # People start these three from Prefect's pages, with Run, and then Custom run.
  - <<: *defaults
    entrypoint: opmetrics.flows:approve

  - <<: *defaults
    entrypoint: opmetrics.flows:reject

  - <<: *defaults
    entrypoint: opmetrics.flows:rollback
