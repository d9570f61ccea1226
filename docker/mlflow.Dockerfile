# The tracking server of compose.yaml, with the MLflow release that the clients have.
FROM python:3.14-slim-trixie
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt "mlflow[auth]" boto3 psycopg2-binary
RUN useradd --create-home --uid 1000 mlflow
USER mlflow
WORKDIR /home/mlflow
