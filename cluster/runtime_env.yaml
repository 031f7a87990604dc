# Runs this checkout on a cluster whose nodes have Ray, but not fen_dist. From the repository's root:
#   ray job submit --runtime-env cluster/runtime_env.yaml -- python -m fen_dist.train \
#       data.store=s3://my-bucket/currents.zarr run.dir=s3://my-bucket/runs/currents
# The upload leaves out what .gitignore does. If the nodes already have the dependencies, plain
# `--working-dir .` is enough, and much quicker.
working_dir: .
excludes: [/.git/, /docs/, /tests/]
pip:
  # Installs the dependencies of pyproject.toml that a node lacks. Ray stays the cluster's own.
  packages:
    - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}[s3]
config:
  setup_timeout_seconds: 1800
