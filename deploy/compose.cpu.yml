# For a machine without an NVIDIA GPU:
#   docker compose -f docker-compose.yml -f deploy/compose.cpu.yml up
services:
  triton:
    deploy: !reset null
  trainer:
    build:
      args: {RUNTIME: cpu}
    deploy: !reset null
