# Lets workers on other machines join; docs/operations.md has the steps.
#   SEGWRIGHT_SHARED: the workspace, on a mount that those machines share
#   SEGWRIGHT_BROKER_BIND: this machine's address on their private network
services:
  redis:
    ports:
      - "${SEGWRIGHT_BROKER_BIND:?the address that workers reach this machine at}:6379:6379"

# Docker never changes a volume that exists, so these have names of their own.
volumes:
  workspace:
    name: ${COMPOSE_PROJECT_NAME}_shared-workspace
    driver_opts: {type: none, o: bind, device: "${SEGWRIGHT_SHARED:?the shared workspace}"}
  models:
    name: ${COMPOSE_PROJECT_NAME}_shared-models
    driver_opts: {type: none, o: bind, device: "${SEGWRIGHT_SHARED}/models"}
