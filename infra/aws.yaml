# A small head, and up to eight spot GPU workers that come and go with the trials.
# Fill in the words in capitals, write infra/cluster.env, and from the checkout's root run:
#   pip install boto3 && ray up infra/aws.yaml
# Ray's security group admits ssh alone from outside the cluster.
cluster_name: sweepkit
auth_mode: token
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 3
provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it packs the data, drives and scores; trials run on the workers
    node_config:
      InstanceType: m6i.2xlarge
      # Ubuntu 24.04 with an NVIDIA driver for CUDA 13, such as AWS's Deep Learning Base GPU AMI.
      ImageId: &image IMAGE_ID
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true}
      MetadataOptions: &metadata {HttpTokens: required}
      # Its role manages EC2 instances, passes the workers' role, and uses the bucket.
      IamInstanceProfile: {Name: HEAD_PROFILE}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}  # a sweep sizes itself by these before any worker exists
    node_config:
      InstanceType: g6.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata
      IamInstanceProfile: {Name: WORKER_PROFILE}  # its role uses the bucket, and nothing else

file_mounts:
  ~/sweepkit.env: infra/cluster.env
  ~/sweepkit/platform: platform
  ~/sweepkit/tasks: tasks
  ~/sweepkit/configs: configs
  ~/sweepkit/pyproject.toml: pyproject.toml
  ~/sweepkit/constraints.txt: constraints.txt
  ~/sweepkit/README.md: README.md
  ~/sweepkit/.python-version: .python-version
  ~/sweepkit/infra/make-venv: infra/make-venv
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y pipx && pipx install uv
  - PATH=~/.local/bin:$PATH sh ~/sweepkit/infra/make-venv ~/sweepkit-venv && ~/sweepkit-venv/bin/pip install -c ~/sweepkit/constraints.txt ~/"sweepkit[cluster]" boto3
  - chmod 600 ~/sweepkit.env
  # The nodes' S3 credentials come from the instance metadata, which sweepkit otherwise never asks.
  - grep -qs sweepkit.env ~/.bashrc || echo 'set -a; AWS_EC2_METADATA_DISABLED=false; . ~/sweepkit.env; set +a; PATH=~/sweepkit-venv/bin:$PATH' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
