# Two servers that share one PostgreSQL: see docs/postgresql.md.
x-server: &server
  build: .
  restart: unless-stopped
  environment:
    HIGHDRAW_DATABASE_URL: postgresql://highdraw@database/highdraw
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    HIGHDRAW_ADMIN_KEY: ${HIGHDRAW_ADMIN_KEY:?choose a long random admin key}
  volumes: ["data:/data"]  # so that its note of revoked keys outlives the containers
  depends_on:
    database:
      condition: service_healthy

services:
  one:
    <<: *server
    ports: ["127.0.0.1:8000:8000"]
  two:
    <<: *server
    ports: ["127.0.0.1:8001:8000"]
  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: highdraw
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the first start runs a temporary server on the socket alone.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=highdraw"]
      interval: 2s
      retries: 30

volumes:
  data:
  database:
