# Lobewise on Redis and PostgreSQL. Run deploy/make-env.sh once, then `docker compose up`.

x-hardened: &hardened
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-settings: &settings
  LOBEWISE_CONFIG: /etc/lobewise/lobewise.toml
  LOBEWISE_DATABASE_URL: postgresql://lobewise:${POSTGRES_PASSWORD:?run deploy/make-env.sh}@postgres/lobewise
  LOBEWISE_BROKER_URL: redis://:${REDIS_PASSWORD:?run deploy/make-env.sh}@redis:6379/0

x-role: &role
  <<: *hardened
  build: { context: ., dockerfile: deploy/Dockerfile }
  init: true
  stop_grace_period: 30s
  environment: *settings
  volumes:
    - data:/data
    - cache:/cache
    - ./deploy/config:/etc/lobewise:ro
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-checked: &checked
  interval: 30s
  timeout: 15s
  retries: 3
  start_period: 180s

services:
  listener:
    <<: *role
    command: [lobewise, listener, --dicom-host, 0.0.0.0]
    ports: ["${DICOM_ADDRESS:-127.0.0.1}:11112:11112"]
    healthcheck: { <<: *checked, test: [CMD, lobewise, health, listener] }

  scheduler:
    <<: *role
    command: [lobewise, scheduler]
    healthcheck: { <<: *checked, test: [CMD, lobewise, health, scheduler] }

  worker:
    <<: *role
    command: [lobewise, worker]
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck: { <<: *checked, test: [CMD, lobewise, health, worker] }

  gateway:
    <<: *role
    command: [lobewise, gateway, --http-host, 0.0.0.0]
    environment:
      <<: *settings
      LOBEWISE_API_TOKEN: ${LOBEWISE_API_TOKEN:?run deploy/make-env.sh}
    ports: ["${HTTP_ADDRESS:-127.0.0.1}:8000:8000"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]

  # Gives Prometheus a token that can read the metrics and nothing else.
  scrape-token:
    <<: *role
    restart: "no"
    command:
      - sh
      - -c
      - test -s /scrape/token || lobewise token create prometheus --role metrics > /scrape/token
    volumes:
      - data:/data
      - scrape:/scrape
      - ./deploy/config:/etc/lobewise:ro

  # Holds only ids, which the scheduler queues again, so it keeps nothing on disk.
  redis:
    <<: *hardened
    image: redis:7.2-alpine
    user: redis
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-env.sh}
    healthcheck: { test: [CMD-SHELL, redis-cli ping | grep -q PONG], interval: 5s, retries: 12 }

  postgres:
    <<: *hardened
    image: postgres:15-bookworm
    user: postgres
    shm_size: 256m
    # By default, a failed statement's values reach the log, and those hold patients' details.
    command: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_USER: lobewise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      { test: [CMD, pg_isready, -h, 127.0.0.1, -U, lobewise], interval: 5s, retries: 24 }

  prometheus:
    <<: *hardened
    image: prom/prometheus:v3.5.0
    user: nobody
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - scrape:/scrape:ro
      - prometheus:/prometheus
    depends_on:
      scrape-token: { condition: service_completed_successfully }
    healthcheck: { <<: *checked, test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"] }

  grafana:
    <<: *hardened
    image: grafana/grafana:12.1.1
    user: "472"
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-env.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/lobewise.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["${GRAFANA_ADDRESS:-127.0.0.1}:3000:3000"]
    depends_on: [prometheus]
    healthcheck:
      { <<: *checked, test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"] }

volumes:
  data:
  cache:
  scrape:
  postgres:
  prometheus:
  grafana:
