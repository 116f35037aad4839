executor: local
cores: all
rerun-incomplete: true
show-failed-logs: true
