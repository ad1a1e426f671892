# `docker compose up` makes the keys and the database's password at its first start. To read the admin key:
#
#     docker compose exec hbandit cat /secrets/admin-key
#
# HBANDIT_ADMIN_KEYS, HBANDIT_CLIENT_KEYS and POSTGRES_PASSWORD, if set, count instead.

x-database: &database
  entrypoint:
    - sh
    - -ec
    - |
      [ -n "$$POSTGRES_PASSWORD" ] || POSTGRES_PASSWORD=$$(cut -d : -f 5 /secrets/pgpass)
      # The nodes of Citus log in to each other with this file.
      export PGPASSFILE="$${PGDATA%/*}/.pgpass"
      printf '%s\n' "$$POSTGRES_PASSWORD" | sed 's/[\\:]/\\&/g; s/^/*:*:*:hbandit:/' |
        gosu postgres sh -c 'umask 077; cat >"$$PGPASSFILE"'
      # The image sets a password only in a new database. An existing one gets it here, before it listens.
      if [ -s "$$PGDATA/PG_VERSION" ]; then
        gosu postgres pg_ctl start --timeout 86400 --options "-c listen_addresses=''"
        printf '%s\n' '\getenv password POSTGRES_PASSWORD' "ALTER ROLE hbandit PASSWORD :'password'" |
          psql --set ON_ERROR_STOP=1 --username hbandit postgres
        gosu postgres pg_ctl stop --timeout 86400
      fi
      exec docker-entrypoint.sh "$$@"
    - database
  environment:
    POSTGRES_USER: hbandit
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
  healthcheck:
    # Over TCP: a temporary server listens on its socket only.
    test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "hbandit"]
    interval: 2s
    retries: 30
  depends_on:
    secrets:
      condition: service_completed_successfully
  restart: unless-stopped

x-hbandit: &hbandit
  build: .
  entrypoint:
    - sh
    - -ec
    - |
      [ -n "$$HBANDIT_ADMIN_KEYS" ] || HBANDIT_ADMIN_KEYS=$$(cat /secrets/admin-key)
      [ -n "$$HBANDIT_CLIENT_KEYS" ] || HBANDIT_CLIENT_KEYS=$$(cat /secrets/client-key)
      [ -n "$$HBANDIT_KEY" ] || HBANDIT_KEY=$${HBANDIT_ADMIN_KEYS%%,*}
      exec hbandit "$$@"
    - hbandit
  command: ["serve", "--host", "0.0.0.0"]
  environment: &settings
    HBANDIT_DATABASE_URL: postgresql://hbandit@postgres/hbandit
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
    PGPASSFILE: /secrets/pgpass
    HBANDIT_ADMIN_KEYS: ${HBANDIT_ADMIN_KEYS:-}
    HBANDIT_CLIENT_KEYS: ${HBANDIT_CLIENT_KEYS:-}
    HBANDIT_KEY: ${HBANDIT_KEY:-}
  volumes:
    - secrets:/secrets:ro

services:
  secrets:
    build: .
    user: root
    entrypoint:
      - sh
      - -ec
      - |
        umask 077
        keep() {
          if [ ! -s "/secrets/$$1" ]; then
            python -c "import secrets; print('$$2' + secrets.token_hex(24))" >/secrets/new
            chown 10001 /secrets/new
            mv /secrets/new "/secrets/$$1"
          fi
        }
        keep admin-key
        keep client-key
        keep pgpass '*:*:*:hbandit:'
        echo "To read the admin key: docker compose exec hbandit cat /secrets/admin-key"
    volumes:
      - secrets:/secrets
    healthcheck:
      disable: true

  postgres:
    <<: *database
    image: postgres:17
    command: ["postgres"]
    volumes:
      - secrets:/secrets:ro
      - postgres:/var/lib/postgresql/data

  hbandit:
    <<: *hbandit
    ports:
      - "127.0.0.1:8000:8000"
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

  simulator:
    <<: *hbandit
    profiles: ["simulator"]
    command: ["simulate", "S1", "--policy", "auto", "--seeds", "1", "--url", "http://hbandit:8000"]
    healthcheck:
      disable: true
    depends_on:
      hbandit:
        condition: service_healthy

  # The service on a Citus cluster, with data of its own: `docker compose up hbandit-citus`.
  citus-coordinator: &citus-node
    <<: *database
    image: citusdata/citus:13.2.0
    profiles: ["citus"]
    command: ["postgres", "-c", "citus.enable_statistics_collection=off"]
    volumes:
      - secrets:/secrets:ro
      - citus-coordinator:/var/lib/postgresql/data

  citus-worker-1:
    <<: *citus-node
    volumes:
      - secrets:/secrets:ro
      - citus-worker-1:/var/lib/postgresql/data

  citus-worker-2:
    <<: *citus-node
    volumes:
      - secrets:/secrets:ro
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
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
      PGPASSFILE: /secrets/pgpass
    volumes:
      - secrets:/secrets:ro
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
    <<: *hbandit
    profiles: ["citus"]
    command: ["migrate", "--distribute"]
    environment: &citus-settings
      <<: *settings
      HBANDIT_DATABASE_URL: postgresql://hbandit@citus-coordinator/hbandit
    healthcheck:
      disable: true
    depends_on:
      citus-join:
        condition: service_completed_successfully

  hbandit-citus:
    <<: *hbandit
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
  secrets:
  postgres:
  citus-coordinator:
  citus-worker-1:
  citus-worker-2:
