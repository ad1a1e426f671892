services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hbandit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-hbandit}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck: &postgres-answers
      # Over TCP: the temporary server of the first start listens on its socket only.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "hbandit"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  hbandit:
    build: .
    environment: &settings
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

  # The service on a Citus cluster, with data of its own: `docker compose up hbandit-citus`.
  citus-coordinator: &citus-node
    image: citusdata/citus:13.2.0
    profiles: ["citus"]
    command: ["postgres", "-c", "citus.enable_statistics_collection=off"]
    environment: &citus-login
      POSTGRES_USER: hbandit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-hbandit}
      # The nodes log in to each other with it.
      PGPASSWORD: ${POSTGRES_PASSWORD:-hbandit}
    volumes:
      - citus-coordinator:/var/lib/postgresql/data
    healthcheck: *postgres-answers
    restart: unless-stopped

  citus-worker-1:
    <<: *citus-node
    volumes:
      - citus-worker-1:/var/lib/postgresql/data

  citus-worker-2:
    <<: *citus-node
    volumes:
      - citus-worker-2:/var/lib/postgresql/data

  citus-join:
    image: citusdata/citus:13.2.0
    profiles: ["citus"]
    command:
      - psql
      - postgresql://hbandit@citus-coordinator/hbandit
      - --set=ON_ERROR_STOP=1
      - --command=SELECT citus_set_coordinator_host('citus-coordinator', 5432)
      - --command=SELECT citus_add_node('citus-worker-1', 5432)
      - --command=SELECT citus_add_node('citus-worker-2', 5432)
    environment: *citus-login
    healthcheck:
      disable: true
    depends_on:
      citus-coordinator:
        condition: service_healthy
      citus-worker-1:
        condition: service_healthy
      citus-worker-2:
        condition: service_healthy

  citus-distribute:
    build: .
    profiles: ["citus"]
    command: ["migrate", "--distribute"]
    environment: &citus-settings
      <<: *settings
      HBANDIT_DATABASE_URL: postgresql://hbandit@citus-coordinator/hbandit
      HBANDIT_ALLOWED_HOSTS: hbandit-citus,host.docker.internal,host.containers.internal,${HBANDIT_ALLOWED_HOSTS:-}
    healthcheck:
      disable: true
    depends_on:
      citus-join:
        condition: service_completed_successfully

  hbandit-citus:
    build: .
    profiles: ["citus"]
    environment: *citus-settings
    ports:
      - "127.0.0.1:8001:8000"
    depends_on:
      citus-distribute:
        condition: service_completed_successfully
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  postgres:
  citus-coordinator:
  citus-worker-1:
  citus-worker-2:
