#!/usr/bin/env bash
# Trains on all nodes of the allocation, and requeues itself at the time limit. The environment,
# the store and the run must be on a shared disk. With fen_dist's environment active:
#   sbatch cluster/slurm/many_nodes.sbatch data.store=/shared/a.zarr run.dir=/shared/run
# FEN_COMMAND=tune runs a sweep instead.
#SBATCH --job-name=fen_dist
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --no-kill
set -uo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
gpus=${SLURM_GPUS_ON_NODE:-0}
# Ports follow from the job's number, so that two jobs can share a node.
port=$((20000 + SLURM_JOB_ID % 3000 * 4))
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID

# Ray runs as job steps, and ends with them. `ray symmetric-run` would end with `ray stop`, which
# also ends the Ray processes of your other jobs on these nodes.
steps=()
trap 'kill "${steps[@]}" 2>/dev/null; wait' EXIT
start_ray() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="$gpus" \
    --object-store-memory=$((2 ** 28)) --min-worker-port=0 --max-worker-port=0 "${@:2}" &
  steps+=($!)
}

# This script runs on the first node.
address=${nodes[0]}:$port
start_ray "${nodes[0]}" --head --port="$port" --dashboard-port=$((port + 1)) \
  --dashboard-agent-listen-port=$((port + 2)) --ray-client-server-port=$((port + 3))
for node in "${nodes[@]:1}"; do
  start_ray "$node" --address="$address" --dashboard-agent-listen-port=0
done
export RAY_ADDRESS=$address

timeout 600 python - "${#nodes[@]}" <<'PYTHON' &
import sys, time, ray

while not ray.is_initialized() or sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
    try:
        ray.init(ignore_reinit_error=True, logging_level="ERROR")
    except (ConnectionError, RuntimeError) as error:
        print("Waiting for the Ray head:", error, flush=True)
PYTHON
steps+=($!)
# Whichever ends first: the wait for the nodes, or a node that could not start.
if ! wait -n; then
  echo "Not all ${#nodes[@]} nodes joined Ray; see the lines above." >&2
  exit 1
fi

# A worker for each GPU, or else each CPU; the run goes on if a node fails. Your keys override this.
command=${FEN_COMMAND:-train}
if [[ $command == train ]]; then
  set -- "train.workers=[1,$((${#nodes[@]} * (gpus ? gpus : SLURM_CPUS_PER_TASK)))]" "$@"
fi
python -m "fen_dist.$command" "$@" &
driver=$!
out_of_time=false
trap 'out_of_time=true; kill -TERM "$driver"' USR1
wait "$driver"
status=$?
if $out_of_time; then
  # The signal cut the first wait short. Exit status 130 says: stopped, and ready to resume.
  wait "$driver"
  status=$?
  if ((status == 130 || status == 143)); then scontrol requeue "$SLURM_JOB_ID"; fi
fi
exit "$status"
