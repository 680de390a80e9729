apiVersion: 1
providers:
  - name: lobewise
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
