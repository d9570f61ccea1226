# A team's tracking server and storage. No password has a default: see docs/clusters.md.
# Both ports listen on 127.0.0.1, unless LISTEN names an address on your private network.
name: sweepkit

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in docker/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in docker/.env}
x-client: &client
  <<: *keys
  AWS_ENDPOINT_URL: http://storage:8333
x-build: &build {context: .., dockerfile: docker/mlflow.Dockerfile}

services:
  postgres:
    image: postgres:15.18
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: &database ${POSTGRES_PASSWORD:?set it in docker/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, mlflow], interval: 2s, retries: 60}
    restart: unless-stopped

  storage:
    image: chrislusf/seaweedfs:4.09  # 4.12 to 4.20 spin on every core while idle
    command:
      - server
      - -s3
      - -dir=/data
      - -ip=storage
      - -ip.bind=0.0.0.0
      - -volume.max=0
      - -master.volumeSizeLimitMB=256
      - -master.telemetry=false
    environment: *keys
    volumes: ["storage:/data"]
    ports: ["${LISTEN:-127.0.0.1}:8333:8333"]
    restart: unless-stopped

  buckets:
    build: *build
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        for name in {"mlflow", "sweepkit"} - {each["Name"] for each in s3.list_buckets()["Buckets"]}:
            s3.create_bucket(Bucket=name)
    environment: {<<: *client, AWS_MAX_ATTEMPTS: "12"}  # until the storage answers
    depends_on: [storage]

  mlflow:
    build: *build
    command:
      - mlflow
      - server
      - --app-name=basic-auth
      - --host=0.0.0.0
      - --workers=${WORKERS:-2}
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=s3://mlflow
      - --allowed-hosts=${SERVER_NAME:-localhost}:5000,127.0.0.1:5000
      - --cors-allowed-origins=http://${SERVER_NAME:-localhost}:5000
    environment:
      <<: *client
      PGPASSWORD: *database
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?set it in docker/.env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?set it in docker/.env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
    volumes: ["accounts:/home/mlflow"]
    ports: ["${LISTEN:-127.0.0.1}:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}
    restart: unless-stopped

volumes: {postgres: {}, storage: {}, accounts: {}}
