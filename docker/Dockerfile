# The training image. From the checkout's root: docker build -f docker/Dockerfile -t sweepkit .
# CUDA 13 and cuDNN come with PyTorch's and DALI's wheels; the host supplies the driver.
FROM python:3.14-slim-trixie

# KubeRay's health checks call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -r /var/lib/apt/lists
RUN useradd --create-home --uid 1000 sweepkit

WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY platform platform
COPY tasks tasks
COPY configs configs
RUN pip install --no-cache-dir --constraint constraints.txt ".[cluster]"

ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0
USER sweepkit
WORKDIR /home/sweepkit
CMD ["sweepkit", "doctor"]
