# Your own machines, on a private network. Each needs sshd, rsync, and either Python 3.14 or uv.
# Fill in the addresses and the user, write infra/cluster.env, and from the checkout's root run:
#   ray up infra/machines.yaml
cluster_name: sweepkit
auth_mode: token
provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]
auth:
  ssh_user: USER
  ssh_private_key: ~/.ssh/id_ed25519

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
  - sh ~/sweepkit/infra/make-venv ~/sweepkit-venv && ~/sweepkit-venv/bin/pip install -c ~/sweepkit/constraints.txt ~/"sweepkit[cluster]"
  - chmod 600 ~/sweepkit.env
  - grep -qs sweepkit.env ~/.bashrc || echo 'set -a; . ~/sweepkit.env; set +a; PATH=~/sweepkit-venv/bin:$PATH' >> ~/.bashrc

# Ray's defaults begin with `ray stop`, which would end the user's other Ray programs too.
head_start_ray_commands:
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
