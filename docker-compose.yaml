# Every part of Sexton in its own container, against your kubeconfig's current context:
#
#   SEXTON_UID=$(id -u) docker compose up --build
#
# docs/guides/deployment.md lists the settings.
name: sexton

x-sexton: &sexton
  build: {context: ., dockerfile: deploy/Dockerfile}
  # A kubeconfig is readable by its owner alone.
  user: "${SEXTON_UID:-1000}:65532"
  environment:
    KUBECONFIG: /run/sexton/kubeconfig
    SEXTON_CONFIG: /etc/sexton/sexton.yaml
  volumes:
    - type: bind
      source: ${SEXTON_KUBECONFIG:-${KUBECONFIG:-~/.kube/config}}
      target: /run/sexton/kubeconfig
      read_only: true
    - type: bind
      source: ${SEXTON_CONFIG_DIR:-./deploy/compose/config}
      target: /etc/sexton
      read_only: true
    # Each container's own; the api keeps its admin token here.
    - /var/lib/sexton
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on: [nats]
  restart: unless-stopped

services:
  nats:
    image: nats:2.15
    command: [--config, /etc/nats/nats.conf]
    volumes:
      - ./deploy/compose/nats.conf:/etc/nats/nats.conf:ro
      - nats:/data
    restart: unless-stopped

  watcher:
    <<: *sexton
    command: [watcher, "--listen=:8470"]
  api:
    <<: *sexton
    command: [api, "--listen=:8470"]
    ports: ["127.0.0.1:8470:8470"]

  # A worker that has no rule in the configuration is idle.
  gc:
    <<: *sexton
    command: [worker, gc, "--listen=:8470"]
  finalizer:
    <<: *sexton
    command: [worker, finalizer, "--listen=:8470"]
  hypervisor:
    <<: *sexton
    command: [worker, hypervisor, "--listen=:8470"]
  metrics:
    <<: *sexton
    command: [worker, metrics, "--listen=:8470"]
  counts:
    <<: *sexton
    command: [worker, counts, "--listen=:8470"]
  maintenance:
    <<: *sexton
    command: [worker, maintenance, "--listen=:8470"]
  webhook:
    <<: *sexton
    command: [worker, webhook, "--listen=:8470"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./deploy/compose/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./deploy/helm/sexton/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

volumes:
  nats:
  prometheus:
