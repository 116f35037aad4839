# Needs snakemake-executor-plugin-slurm, and a file system that all nodes share.
executor: slurm
jobs: 64
cores: 64 # the most for one job
retries: 2
keep-going: true
rerun-incomplete: true
show-failed-logs: true
latency-wait: 60
# From sacct, the plugin takes "CANCELLED by UID" for a job that still runs, and waits for ever.
slurm-status-command: squeue

# `mlp-cache STAGE --dry-run` predicts a job's memory and time. For a GPU, add `gpu: 1`.
default-resources:
  mem_mb: 16000
  runtime: 240
set-threads:
  collect: 16
  fit: 16
  pack: 16
  verify: 16
