# geoassets copies this into its data folder's DAGSTER_HOME. A dagster.yaml in the data folder overrides it key by key.
telemetry:
  enabled: false

nux:
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 2
    tag_concurrency_limits:
      - key: dagster/partition
        value:
          applyLimitPerUniqueValue: true
        limit: 1

run_monitoring:
  enabled: true
  start_timeout_seconds: 600
  poll_interval_seconds: 30

# A killed run resumes from its unfinished steps. A step that failed on its input would only fail again.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

# Assets log through Dagster itself; a file of captured output per run would grow without bound.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

retention:
  sensor:
    purge_after_days:
      skipped: 1
      success: 30
      failure: 30
  schedule:
    purge_after_days: 30
