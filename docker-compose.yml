services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hbandit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-hbandit}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the temporary server of the first start listens on its socket only.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "hbandit"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  hbandit:
    build: .
    environment:
      HBANDIT_DATABASE_URL: postgresql://hbandit@postgres/hbandit
      PGPASSWORD: ${POSTGRES_PASSWORD:-hbandit}
      HBANDIT_ADMIN_KEYS: ${HBANDIT_ADMIN_KEYS:-}
      HBANDIT_CLIENT_KEYS: ${HBANDIT_CLIENT_KEYS:-}
      # Safe while the port is published on loopback only. Set keys before you publish it further.
      HBANDIT_ALLOW_NO_KEYS: "true"
      HBANDIT_ALLOWED_HOSTS: hbandit,host.docker.internal,host.containers.internal,${HBANDIT_ALLOWED_HOSTS:-}
    ports:
      - "127.0.0.1:8000:8000"
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

  simulator:
    build: .
    profiles: ["simulator"]
    command: ["simulate", "S1", "--policy", "auto", "--seeds", "1", "--url", "http://hbandit:8000"]
    environment:
      HBANDIT_KEY: ${HBANDIT_KEY:-}
    healthcheck:
      disable: true
    depends_on:
      hbandit:
        condition: service_healthy

volumes:
  postgres:
