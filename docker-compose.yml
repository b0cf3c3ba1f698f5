# docs/operations.md says how to start this. No password has a default, and only the web port is published.

x-tagrel: &tagrel
  build: .
  init: true
  # This user must be able to read the photos, and to write beside them for an export of sidecars.
  user: ${PHOTOS_UID:-1000}:${PHOTOS_GID:-1000}
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    TAGREL_DATABASE_URL: postgresql://tagrel:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/tagrel
    TAGREL_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    TAGREL_ADMIN_TOKEN: ${TAGREL_ADMIN_TOKEN:?set it in .env}
    TAGREL_WORKERS: ${TAGREL_WORKERS:-1}
    TAGREL_LOG_FORMAT: ${TAGREL_LOG_FORMAT:-json}
    # Compose gives a container only the variables that are named here. An empty one counts as unset.
    TAGREL_COMPARE_HOURS: ${TAGREL_COMPARE_HOURS:-}
    TAGREL_DEFAULT_ENGINE_WEIGHT: ${TAGREL_DEFAULT_ENGINE_WEIGHT:-}
    TAGREL_ENGINE_WEIGHTS: ${TAGREL_ENGINE_WEIGHTS:-}
    TAGREL_FEATURES: ${TAGREL_FEATURES:-}
    TAGREL_FLOOR: ${TAGREL_FLOOR:-}
    TAGREL_FUSION: ${TAGREL_FUSION:-}
    TAGREL_KEEP_DELETIONS_DAYS: ${TAGREL_KEEP_DELETIONS_DAYS:-}
    TAGREL_KEEP_VERSIONS: ${TAGREL_KEEP_VERSIONS:-}
    TAGREL_KERNEL: ${TAGREL_KERNEL:-}
    TAGREL_LANGUAGE: ${TAGREL_LANGUAGE:-}
    TAGREL_LEASE_SECONDS: ${TAGREL_LEASE_SECONDS:-}
    TAGREL_LOG_LEVEL: ${TAGREL_LOG_LEVEL:-}
    TAGREL_MAX_TAGS: ${TAGREL_MAX_TAGS:-}
    TAGREL_MAX_UPLOAD_MB: ${TAGREL_MAX_UPLOAD_MB:-}
    TAGREL_MIN_EXAMPLES: ${TAGREL_MIN_EXAMPLES:-}
    TAGREL_MIN_PROBABILITY: ${TAGREL_MIN_PROBABILITY:-}
    TAGREL_MODEL_FOLDER: ${TAGREL_MODEL_FOLDER:-}
    TAGREL_MODEL_MEMORY_MB: ${TAGREL_MODEL_MEMORY_MB:-}
    TAGREL_PRESET: ${TAGREL_PRESET:-}
    TAGREL_RANGE_FILES_GB: ${TAGREL_RANGE_FILES_GB:-}
    TAGREL_READ_TOKEN: ${TAGREL_READ_TOKEN:-}
    TAGREL_READING: ${TAGREL_READING:-}
    TAGREL_REPLICA_URL: ${TAGREL_REPLICA_URL:-}
    TAGREL_RETRAIN_AFTER_CHANGE: ${TAGREL_RETRAIN_AFTER_CHANGE:-}
    TAGREL_RETRAIN_STALE_HOURS: ${TAGREL_RETRAIN_STALE_HOURS:-}
    TAGREL_REVIEW_PAUSE_SECONDS: ${TAGREL_REVIEW_PAUSE_SECONDS:-}
    TAGREL_REVIEWER: ${TAGREL_REVIEWER:-}
    TAGREL_SEED: ${TAGREL_SEED:-}
    TAGREL_SELECTOR: ${TAGREL_SELECTOR:-}
    TAGREL_STARTER_VOCABULARY: ${TAGREL_STARTER_VOCABULARY:-}
    TAGREL_SUSPECT_BELOW: ${TAGREL_SUSPECT_BELOW:-}
    TAGREL_TOP_K: ${TAGREL_TOP_K:-}
    TAGREL_VOCABULARY: ${TAGREL_VOCABULARY:-}
    AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-}
    AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-}
    AWS_SESSION_TOKEN: ${AWS_SESSION_TOKEN:-}
    AWS_DEFAULT_REGION: ${AWS_DEFAULT_REGION:-us-east-1}
    AWS_REGION: ${AWS_REGION:-}
    AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-}
    AWS_ENDPOINT_URL_S3: ${AWS_ENDPOINT_URL_S3:-}
    HF_ENDPOINT: ${HF_ENDPOINT:-https://huggingface.co}
    HF_HUB_OFFLINE: ${HF_HUB_OFFLINE:-}
    HF_TOKEN: ${HF_TOKEN:-}
  volumes:
    - models:/home/tagrel/.cache
    - ${PHOTOS:-./photos}:/photos:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-health: &health
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 30s

services:
  postgres:
    image: pgvector/pgvector:pg17-trixie
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: tagrel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      interval: 3s
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tagrel]

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds nothing that matters, so it is never saved.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it in .env}", --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *health
      interval: 3s
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  migrate:
    <<: *tagrel
    command: [tagrel, db, upgrade]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  dispatcher:
    <<: *tagrel
    command: [tagrel, dispatcher]
    healthcheck:
      <<: *health
      test: [CMD, tagrel, sql, select 1]

  worker:
    <<: *tagrel
    command: [tagrel, worker, --no-dispatcher]
    # Commands are run in this service, and `tagrel export --format xmp` writes beside the photos.
    volumes:
      - models:/home/tagrel/.cache
      - ${PHOTOS:-./photos}:/photos:${PHOTOS_MODE:-rw}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, 'tagrel sql "select worker from tagrel.worker_status" | grep -q "@$$(uname -n)"']

  web:
    <<: *tagrel
    command: [tagrel, serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/api/v1/health')"]

volumes:
  database:
  models:
