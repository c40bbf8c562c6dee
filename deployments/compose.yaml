# PostgreSQL and a Prefect server for a team. Workers run outside it: see docs/scheduling.md.
# Set these in the environment, or in a .env file beside this one:
#   POSTGRES_PASSWORD        of PostgreSQL's administrator; letters and digits only, since it goes into a URL
#   EDGEPROOF_PASSWORD       of the role edgeproof, which every worker gets in EDGEPROOF_DATABASE_URL; likewise
#   PREFECT_API_AUTH_STRING  user:password
#   LISTEN                   the address that other machines reach; loopback unless set
name: edgeproof

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it}
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    ports: ["${LISTEN:-127.0.0.1}:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 5s
      retries: 20

  prefect:
    image: prefecthq/prefect:3.9.8-python3.12
    restart: unless-stopped
    command: prefect server start --host 0.0.0.0
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      DO_NOT_TRACK: "1"
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?set it to user:password}
      # Prefect's default lets any web page call the API. Its own UI works without that.
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: ""
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://postgres:${POSTGRES_PASSWORD}@postgres/prefect
      # edgeproof stops a cancelled study's stages itself. Prefect's sweep would also cancel a retried one.
      PREFECT_SERVER_SERVICES_CANCELLATION_CLEANUP_LOOP_SECONDS: "86400"
      PREFECT_SERVER_UI_API_URL: /api
    ports: ["${LISTEN:-127.0.0.1}:4200:4200"]

configs:
  databases:
    # edgeproof gets an ordinary role, because `edgeproof sql` runs users' queries under it.
    content: |
      CREATE DATABASE prefect;
      CREATE ROLE edgeproof LOGIN PASSWORD '${EDGEPROOF_PASSWORD:?set it}';
      CREATE DATABASE edgeproof OWNER edgeproof;

volumes:
  postgres:
