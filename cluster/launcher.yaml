# A cluster on AWS for Ray's launcher: a head, and up to four GPU spot nodes that come on demand.
# Change the region, the image and the instance types, and give the instances access to your bucket.
# You and the head's role need ssm:GetParameters to look up the ImageId; otherwise name an AMI.
# `ray up` gives every node your Ray token, and makes one if you have none.
#   ray up cluster/launcher.yaml
#   ray dashboard cluster/launcher.yaml &
#   ray job submit --address http://127.0.0.1:8265 -- python -m fen_dist.train \
#       data.store=s3://my-bucket/currents.zarr run.dir=s3://my-bucket/runs/currents \
#       'train.workers=[1,4]' train.device=cuda train.wait_for_nodes=900
cluster_name: fen-dist
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: my-registry/fen_dist:0.1.0
  container_name: fen_dist
  worker_run_options: [--gpus=all]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # AWS's current Ubuntu with Docker, NVIDIA's driver and its container toolkit.
      ImageId: &machine_image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge
      ImageId: *machine_image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# The autoscaler on the head calls AWS.
head_setup_commands:
  - pip install --user boto3
setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
