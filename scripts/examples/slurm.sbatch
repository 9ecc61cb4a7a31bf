#!/usr/bin/env bash
# Runs a cxrsev command on all of a job's CPUs and GPUs, and requeues the job on preemption or at its time limit.
#
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 slurm.sbatch nas sweep.json --out sweeps/mild
#
# Options given to sbatch override those below.
#SBATCH --job-name=cxrsev
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@120
set -uo pipefail

# Prints one count per node, from Slurm's notation: 72(x2),36 becomes 72, 72 and 36.
expand_node_counts() {
  local item repeat_count
  for item in ${1//,/ }; do
    repeat_count=1
    [[ $item =~ \(x([0-9]+)\) ]] && repeat_count=${BASH_REMATCH[1]}
    while ((repeat_count-- > 0)); do echo "${item%%(*}"; done
  done
}

: "${SLURM_JOB_CPUS_PER_NODE:?submit this script with sbatch}" "${SLURM_TASKS_PER_NODE:?}"
mapfile -t node_cpu_counts < <(expand_node_counts "$SLURM_JOB_CPUS_PER_NODE")
mapfile -t node_task_counts < <(expand_node_counts "$SLURM_TASKS_PER_NODE")
node_count=${#node_cpu_counts[@]}
for node in "${!node_cpu_counts[@]}"; do
  # Without a requested task count, SLURM_TASKS_PER_NODE is only the maximum number of tasks.
  [[ -n ${SLURM_NTASKS:-}${SLURM_NTASKS_PER_NODE:-} ]] || node_task_counts[node]=1
  # SLURM_JOB_CPUS_PER_NODE includes hardware threads that a step cannot use with --threads-per-core or --hint.
  [[ -z ${SLURM_THREADS_PER_CORE:-}${SLURM_HINT:-} ]] ||
    node_cpu_counts[node]=$((node_task_counts[node] * ${SLURM_CPUS_PER_TASK:-1}))
done

# A rank trains on one GPU, so the distributed commands start one rank per GPU.
node_rank_counts=("${node_task_counts[@]}")
gpu_option=''
if [[ ${1:-} =~ ^(train|nas|run|demo)$ ]]; then
  if [[ ${SLURM_GPUS_PER_TASK:-} =~ ^([^,]*:)?([0-9]+)$ ]]; then
    gpu_type=${BASH_REMATCH[1]} gpus_per_task=${BASH_REMATCH[2]}
    # --gpus-per-task hides a node's other GPUs from each rank, and NCCL's peer-to-peer transfers need them.
    # --gpu-bind=none does not help: Slurm 22.05 then unsets CUDA_VISIBLE_DEVICES, which exposes other jobs' GPUs.
    gpu_option=--gpus-per-node=$gpu_type$((node_task_counts[0] * gpus_per_task))
    for node in "${!node_cpu_counts[@]}"; do
      node_rank_counts[node]=$((node_task_counts[node] * gpus_per_task))
      ((node_task_counts[node] == node_task_counts[0])) || gpu_option=--gpus-per-task=${gpu_type}1
    done
  elif [[ -n ${SLURM_GPUS:-} ]] && ((node_count > 1)); then
    echo "slurm.sbatch: --gpus does not set a per-node GPU count, so one rank starts per task; use --gpus-per-node" >&2
  elif ((${SLURM_GPUS_ON_NODE:-0} > 0)); then
    # An --exclusive job has more GPUs than it requested, but by default its steps get only the requested count.
    gpu_option=--gpus-per-node=$SLURM_GPUS_ON_NODE
    for node in "${!node_cpu_counts[@]}"; do
      ((node_task_counts[node] >= SLURM_GPUS_ON_NODE)) || node_rank_counts[node]=$SLURM_GPUS_ON_NODE
    done
  fi
fi

rank_count=0 max_ranks_per_node=0 cpus_per_rank=${node_cpu_counts[0]}
for node in "${!node_cpu_counts[@]}"; do
  ((rank_count += node_rank_counts[node]))
  ((node_rank_counts[node] <= max_ranks_per_node)) || max_ranks_per_node=${node_rank_counts[node]}
  ((node_cpu_counts[node] / node_rank_counts[node] >= cpus_per_rank)) ||
    cpus_per_rank=$((node_cpu_counts[node] / node_rank_counts[node]))
done

options=(--ntasks="$rank_count")
if ((cpus_per_rank == 0)); then
  cpus_per_rank=1
  options+=(--overcommit)
fi
# Slurm 22.05 and 23.02 do not pass --cpus-per-task from sbatch to srun.
options+=(--cpus-per-task="$cpus_per_rank")
((rank_count != node_count * max_ranks_per_node)) || options+=(--ntasks-per-node="$max_ranks_per_node")
[[ -z $gpu_option ]] || options+=("$gpu_option")

# srun reads these variables as options, and fails if they conflict with the `options` array.
unset SLURM_NTASKS_PER_NODE SLURM_NTASKS_PER_GPU SLURM_CPUS_PER_TASK SLURM_CPUS_PER_GPU SLURM_TRES_PER_TASK
[[ -z $gpu_option ]] || unset SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_GPUS_PER_TASK SLURM_TRES_BIND
# On a cluster that does not bind tasks to CPUs, a rank would otherwise count other jobs' CPUs as its own.
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$cpus_per_rank}
echo "slurm.sbatch: OMP_NUM_THREADS=$OMP_NUM_THREADS srun ${options[*]}" >&2

# Slurm would kill the ranks as soon as this script exited, before they had saved a checkpoint.
trap : TERM
srun --mpi=pmix --kill-on-bad-exit "${options[@]}" "${CXRSEV:-cxrsev}" "$@"
exit_code=$?

# Exit code 143 means SIGTERM. A job that was canceled, or that Slurm is already requeueing, is not in state RUNNING.
if ((exit_code == 143)) && [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$exit_code"
