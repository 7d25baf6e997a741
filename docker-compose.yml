# docker compose up, then sign in with the token from: docker compose exec gateway cat /workspace/token
# Without a GPU, first: echo COMPOSE_FILE=docker-compose.yml:deploy/compose.cpu.yml >> .env
name: segwright

x-hardened: &hardened
  user: "10001:10001"
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "5"}

x-environment: &environment
  SEGWRIGHT_HOME: /workspace
  SEGWRIGHT_BROKER_URL: redis://redis:6379/0
  SEGWRIGHT_BROKER_PASSWORD_FILE: /secrets/redis-password
  # Passed on from your shell or .env, where they are set.
  SEGWRIGHT_MANAGE_TOKEN:
  SEGWRIGHT_MAX_UPLOAD_MB:
  SEGWRIGHT_MAX_RUNNING_REQUESTS:
  SEGWRIGHT_MAX_WAITING_REQUESTS:
  SEGWRIGHT_MAX_QUEUED_JOBS:
  SEGWRIGHT_KEEP_JOBS_HOURS:

x-service: &service
  <<: *hardened
  environment: *environment
  volumes:
    - workspace:/workspace
    - models:/workspace/models
    - secrets:/secrets:ro
  depends_on:
    redis: {condition: service_healthy}

x-segmenting: &segmenting
  <<: *service
  environment:
    <<: *environment
    SEGWRIGHT_TRITON_URL: triton:8001
  volumes:
    - workspace:/workspace
    - models:/workspace/models
    - secrets:/secrets:ro
    - tensors:/dev/shm:nocopy

x-gpus: &gpus
  resources:
    reservations:
      devices:
        - {driver: nvidia, count: all, capabilities: [gpu]}

x-often: &often
  interval: 10s
  timeout: 10s
  start_period: 60s

services:
  setup:
    <<: *hardened
    build: {context: ., target: gateway}
    command: [python, -m, segwright.deployment, secrets, /secrets]
    restart: "no"
    environment:
      SEGWRIGHT_HOME: /workspace
      SEGWRIGHT_MANAGE_TOKEN:
    volumes:
      - workspace:/workspace
      - models:/workspace/models
      - secrets:/secrets

  redis:
    <<: *hardened
    image: redis:7.2-alpine
    command: [redis-server, /secrets/redis.conf, --bind, 0.0.0.0, --port, "6379"]
    volumes:
      - secrets:/secrets:ro
    depends_on:
      setup: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/redis-password) redis-cli -p 6379 ping | grep -q PONG"]

  triton:
    <<: *hardened
    image: nvcr.io/nvidia/tritonserver:26.07-py3
    command:
      - tritonserver
      - --model-repository=/workspace/models
      - --model-control-mode=explicit
      - --exit-on-error=false
      - --strict-readiness=false
      - --allow-client-shm=true
      - --allow-metrics=false
      - --grpc-address=0.0.0.0
      - --grpc-port=8001
      - --http-address=127.0.0.1
      - --http-port=8002
    environment:
      ORT_DISABLE_TELEMETRY: "1"
    volumes:
      - models:/workspace/models:ro
      - tensors:/dev/shm:nocopy
    depends_on:
      setup: {condition: service_completed_successfully}
    deploy: *gpus
    healthcheck:
      <<: *often
      test: [CMD, curl, -fsS, "http://127.0.0.1:8002/v2/health/ready"]

  searcher:
    <<: *service
    build: {context: ., target: searcher}
    command: [segwright, searcher]
    healthcheck:
      <<: *often
      test: [CMD, segwright, health, searcher]

  trainer:
    <<: *service
    build: {context: ., target: trainer}
    command: [segwright, worker, --queue, training]
    deploy: *gpus
    healthcheck:
      <<: *often
      test: [CMD, segwright, health, training-worker]

  jobs:
    <<: *segmenting
    build: {context: ., target: jobs}
    command: [segwright, worker, --queue, jobs]
    healthcheck:
      <<: *often
      test: [CMD, segwright, health, jobs-worker]

  gateway:
    <<: *segmenting
    build: {context: ., target: gateway}
    command: [segwright, serve, --host, 0.0.0.0, --port, "8000", --no-link]
    ports:
      - "${SEGWRIGHT_BIND:-127.0.0.1}:${SEGWRIGHT_PORT:-8000}:8000"
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  # A PACS to try it all with: docker compose --profile orthanc up
  orthanc-setup:
    <<: *hardened
    profiles: [orthanc]
    build: {context: ., target: gateway}
    command: [python, -m, segwright.deployment, orthanc, /orthanc/, "http://gateway:8000", "http://orthanc:8042"]
    restart: "no"
    environment:
      SEGWRIGHT_HOME: /workspace
    volumes:
      - workspace:/workspace
      - orthanc:/orthanc
    depends_on:
      setup: {condition: service_completed_successfully}

  orthanc:
    <<: *hardened
    profiles: [orthanc]
    build: {context: ., target: orthanc}
    command: [Orthanc, /orthanc/orthanc.json]
    volumes:
      - orthanc:/orthanc
    ports:
      - 127.0.0.1:8042:8042
    depends_on:
      orthanc-setup: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8042))"]

volumes:
  orthanc:
  workspace:
  models:
  secrets:
  # The memory that Triton shares with its clients. Unlike an IPC namespace, it outlasts a restart.
  # Without `nocopy`, making a container would hand the empty volume to root.
  tensors:
    driver_opts: {type: tmpfs, device: tmpfs, o: "size=4g,uid=10001,gid=10001,mode=700"}
