# For a machine without an NVIDIA GPU. Choose it once, for every later command:
#   echo COMPOSE_FILE=docker-compose.yml:deploy/compose.cpu.yml >> .env
services:
  triton:
    deploy: !reset null
  trainer:
    build:
      args:
        RUNTIME: cpu
        TORCH_INDEX:
    deploy: !reset null
