#!/usr/bin/env bash
# Runs a command against a one-node Slurm on loopback, which lives in a temporary folder and is stopped afterwards.
# It needs root, and Debian's slurm-wlm and munge.
#
#   tests/slurm.sh .venv/bin/pytest tests/engine/test_cluster.py
set -euo pipefail

home=$(mktemp -d)
chmod 755 "$home"
mkdir "$home/state" "$home/spool"
daemons=()
trap 'scancel --me || true; kill "${daemons[@]}"; wait; rm -rf "$home"' EXIT

export SLURM_CONF="$home/slurm.conf" OODBENCH_TEST_SLURM=1
cat > "$SLURM_CONF" <<CONF
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$home/munge.socket
SlurmUser=root
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
KillWait=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF

mungekey --create --keyfile "$home/munge.key"
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
  --pid-file "$home/munge.pid" --seed-file "$home/munge.seed" 2>"$home/munge.log" &
daemons+=($!)
until [ -S "$home/munge.socket" ]; do kill -0 "${daemons[0]}"; sleep 0.2; done
slurmctld -D 2>"$home/slurmctld.log" &
daemons+=($!)
slurmd -D -N localhost 2>"$home/slurmd.log" &
daemons+=($!)

for _ in $(seq 30); do
  if [ "$(sinfo --noheader --format=%t)" = idle ]; then
    "$@"
    exit
  fi
  sleep 1
done
tail "$home"/*.log >&2
exit 1
