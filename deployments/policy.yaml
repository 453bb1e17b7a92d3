# The policy of the retraining project in flows/ and tasks/. Paths are relative to this file.
model: inspection
predictions: ../data/predictions/{batch}/v{version}.parquet
columns:
  id: part_id
  label: defective
  score: p_defect
costs:
  false_positive: 50
  false_negative: 450
costs_variable: inspection_costs # once it exists, edit the costs there, in the Prefect UI
cost_unit: USD
volume: 10000 per week
gate:
  when_unproven: ship # or keep, where a wrong promotion costs more than a late one
  slices: [shift]
safeguards:
  strict: true # a suspicion about the tables holds a promotion too
  accept: [same_scores] # the flow scores each version by its number, so equal scores are no copy
leakage:
  training: ../data/training/v{version}.parquet
# To follow the base rate too, have production write the champion's scores somewhere. With their
# dates in columns.time, the actuals price them:
# watch:
#   recent: ../data/recent/v{version}.parquet
