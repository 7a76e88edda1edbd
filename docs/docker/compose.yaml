# A controller, Redis and two workers. They share no folder: each has the image's copy of the project.
name: piply

x-piply: &piply
  build: {context: ../.., dockerfile: docs/docker/Dockerfile}
  init: true # reaps what tasks leave behind
  restart: unless-stopped
  depends_on:
    redis: {condition: service_healthy}

x-broker: &broker
  PIPLY_BROKER: redis://:${REDIS_PASSWORD:?set it to letters and digits}@redis:6379/0

services:
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30
    volumes: [redis:/data]

  controller:
    <<: *piply
    hostname: controller
    command: [start, -f, manifests, --host, 0.0.0.0]
    environment:
      <<: *broker
      PIPLY_API_TOKEN: ${PIPLY_API_TOKEN:?set it to a long random text}
    ports: ["127.0.0.1:8000:8000"]
    volumes: [state:/project/.piply]

  worker:
    <<: *piply
    command: [worker, --queue, etl, --concurrency, "4"]
    environment: *broker
    stop_grace_period: 10m # for its running tasks to finish
    deploy: {replicas: 2}

volumes:
  redis:
  state:
