global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Each gateway reports the whole service from the database, so queries take `max` over gateways.
# Only the lobewise_http_* metrics are a gateway's own, and are summed.
scrape_configs:
  - job_name: lobewise
    authorization:
      credentials_file: /scrape/token
    static_configs:
      - targets: ["gateway:8000"]
