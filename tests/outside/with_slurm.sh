#!/usr/bin/env bash
# Runs a command beside a Slurm cluster of one node. Start it as root, under
#     unshare --net --pid --fork --kill-child --mount-proc
# so that the cluster has only a private loopback interface, and ends with the command.
set -euo pipefail
state=$1
shift
ip link set lo up
# Slurm cannot resolve 127.0.0.1 while that is the only address.
ip address add 127.0.0.2/8 dev lo
mungekey --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --log-file "$state/munge.log" --seed-file "$state/munge.seed"
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" << END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
NodeName=node NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=node Default=YES State=UP
END
slurmctld
slurmd -N node
"$@"
