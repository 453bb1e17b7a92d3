site_name: opmetrics
site_description: A promotion gate for ML models that decides on operational cost.
strict: true
use_directory_urls: false # so that the built site also opens from a folder
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false # the site fetches nothing
  features: [navigation.tabs, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - how-to/own-data.md
      - how-to/prefect.md
      - how-to/ci.md
      - how-to/schedule.md
      - how-to/approval.md
      - how-to/serving.md
      - how-to/search.md
      - how-to/actuals.md
      - how-to/queue.md
      - how-to/labels.md
      - how-to/events.md
      - how-to/actions.md
      - how-to/regression.md
      - how-to/segments.md
      - how-to/cascades.md
      - how-to/groups.md
  - Explanation:
      - explanation/flows.md
      - explanation/verdict.md
      - explanation/thresholds.md
      - explanation/limits.md
      - explanation/formula.md
      - explanation/benchmarks.md
      - explanation/architecture.md
  - Reference:
      - reference/glossary.md
      - reference/policy.md
      - reference/commands.md
      - reference/api.md
      - reference/results.md
      - reference/metrics.md
      - reference/safeguards.md
      - reference/report.md
      - reference/tables.md
      - reference/models.md
      - reference/kinds.md
      - reference/operations.md
      - reference/registry.md
      - reference/scale.md
      - reference/support.md
  - Upgrading: upgrading.md
