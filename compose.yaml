# Needs a file named .env beside it, with POSTGRES_PASSWORD and any GROUNDGLASS_ settings. See docs/deploying.md.
x-groundglass: &groundglass
  build:
    context: .
    args:
      GPU: ${GPU:-0}
  restart: unless-stopped
  init: true
  stop_grace_period: 2m
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  volumes: ["data:/data"]
  # For a PACS on this machine. Within a container, 127.0.0.1 is the container.
  extra_hosts: ["host.docker.internal:host-gateway"]
  depends_on:
    database:
      condition: service_healthy

x-environment: &environment
  GROUNDGLASS_DATABASE_URL: postgresql://groundglass@database/groundglass
  PGPASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}

services:
  app:
    <<: *groundglass
    environment: *environment
    ports: ["127.0.0.1:8000:8000"]

  listener:
    <<: *groundglass
    profiles: [pacs]
    command: [groundglass, listen]
    environment:
      <<: *environment
      GROUNDGLASS_PACS_HOST: 0.0.0.0
    ports: ["${PACS_ADDRESS:-127.0.0.1}:11112:11112"]
    healthcheck:
      disable: true

  database:
    image: postgres:15-bookworm
    restart: unless-stopped
    # PostgreSQL would otherwise quote a failed row, which is patient data, in its log.
    command: [postgres, -c, log_error_verbosity=terse]
    environment:
      POSTGRES_USER: groundglass
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, groundglass]
      interval: 5s
      retries: 20

volumes:
  data:
  database:
