#!/usr/bin/env bash
# Trains on one node, and requeues itself at the time limit. With fen_dist's environment active:
#   sbatch cluster/slurm/one_node.sbatch data.store=/shared/a.zarr run.dir=/shared/run
# One GPU trains in-process, several on Ray Train. Without GPUs, add train.workers=N.
#SBATCH --job-name=fen_dist
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

# Never join a Ray cluster that another job runs on this node.
export RAY_ADDRESS=local OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK

python -m "fen_dist.${FEN_COMMAND:-train}" "$@" &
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
