groups:
  - name: lobewise
    rules:
      - alert: LobewiseUnreachable
        expr: absent(up{job="lobewise"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No gateway gives metrics. The gateway or the database is down.

      - alert: LobewiseNoWorker
        expr: max(lobewise_workers_consuming) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is consuming, so no study is being analysed.

      - alert: LobewiseRoleDown
        expr: max by (role) (lobewise_processes{role!="worker"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No {{ $labels.role }} has a heartbeat.

      - alert: LobewiseLongWait
        expr: max(lobewise_oldest_wait_seconds) > 600
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A study has waited more than ten minutes for a worker.

      - alert: LobewiseStudiesFailing
        expr: max(increase(lobewise_results_total{status="failed"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A study failed. The queue page gives the reason and can retry it.

      - alert: LobewiseInstancesRefused
        expr: max by (cause) (increase(lobewise_instances_refused_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Instances were refused: {{ $labels.cause }}."

      - alert: LobewiseDeliveryStuck
        expr: max by (destination) (lobewise_oldest_delivery_seconds) > 900
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A result has waited more than 15 minutes for {{ $labels.destination }}.

      - alert: LobewiseDeliveryFailed
        expr: max by (destination) (lobewise_deliveries{state="failed"}) > 0
        labels: { severity: warning }
        annotations:
          summary: A result never reached {{ $labels.destination }}. The queue page can replay it.

      - alert: LobewiseImagesHeld
        expr: max(lobewise_held_studies) > 0
        labels: { severity: warning }
        annotations:
          summary: Another patient's images are held apart. The queue page can settle that.

      - alert: LobewiseModelFallsShort
        expr: max(lobewise_models_falling_short) > 0
        labels: { severity: warning }
        annotations:
          summary: A released model would no longer pass its release. The Models page says why.

      - alert: LobewiseDiskLow
        expr: min(lobewise_disk_free_bytes - lobewise_disk_reserve_bytes) < 10 * 2^30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Less than 10 GiB can still be stored.

      - alert: LobewiseDiskFull
        expr: min(lobewise_disk_free_bytes - lobewise_disk_reserve_bytes) < 0
        labels: { severity: critical }
        annotations:
          summary: The disk is at its reserve, and images are being refused.

      - alert: LobewiseHttpErrors
        expr: sum(rate(lobewise_http_requests_total{status=~"5..", route!="/readyz"}[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The gateway keeps answering with server errors.
