#!/bin/bash
# sbatch job.sbatch nightly.yaml --set date=2026-01-02
# Near its time limit, the job stops and goes back in the queue, and it resumes from its checkpoint.
#SBATCH --job-name=dkmeans
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append

dkmeans run "$@" &
job=$!
trap 'kill -TERM $job; wait $job || scontrol requeue "$SLURM_JOB_ID"; exit 0' USR1
wait $job
