global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/alerts.yaml]

scrape_configs:
  - job_name: sexton
    static_configs:
      - targets:
          - watcher:8470
          - api:8470
          - gc:8470
          - finalizer:8470
          - hypervisor:8470
          - metrics:8470
          - counts:8470
          - maintenance:8470
          - webhook:8470
