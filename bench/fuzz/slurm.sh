#!/usr/bin/env bash
# Starts a Slurm of one node, and has it run a campaign of four tasks, one of which is requeued.
# It needs root. Its daemons live in namespaces of their own: no network reaches them, and none
# outlives this script. The argument is the build folder.
set -euo pipefail

if [[ ${2:-} != inside ]]; then
  exec unshare --net --uts --pid --fork --mount-proc --kill-child bash "$0" "$(realpath "$1")" inside
fi
twinstep=$1/bin/twinstep
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
cd "$home"

# Slurm looks its own name up only if some interface besides the loopback has an address.
hostname localhost
ip link set lo up
ip link add inner type veth peer name outer
ip address add 192.0.2.1/24 dev inner
ip link set inner up

head -c 128 /dev/urandom >munge.key
chmod 600 munge.key
munged --force --key-file="$home/munge.key" --socket="$home/munge.socket" \
  --pid-file="$home/munge.pid" --log-file="$home/munge.log" --seed-file="$home/munge.seed"

export SLURM_CONF=$home/slurm.conf
mkdir state spool
cat >"$SLURM_CONF" <<CONF
ClusterName=twinstep
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
NodeName=localhost CPUs=4
PartitionName=all Nodes=localhost Default=YES
CONF
# A requeued job waits until its credential has expired.
sed -i 's/^AuthInfo=.*/&,cred_expire=10/' "$SLURM_CONF"
slurmctld
slurmd

await() {
  for _ in $(seq 240); do
    if eval "$1"; then return; fi
    sleep 0.5
  done
  tail -n 20 ./*.log corpus/logs/* >&2
  echo "gave up waiting for: $1" >&2
  exit 1
}

await 'sinfo --noheader 2>/dev/null | grep -q idle'
"$twinstep" fuzz mlp rare/one_width --module "$1/modules/planted.so" --for 12s --slurm 4 \
  --corpus corpus --json report.json
await 'ls corpus/runs/*-2-*.json &>/dev/null'
sleep 3
scontrol requeue 1_2
await '[[ -f report.json ]]'
await '! squeue --noheader | grep -q .'

grep resuming corpus/logs/1-2.log
tail -n 5 corpus/logs/*-report.log
python3 - <<'PYTHON'
import glob, json

report = json.load(open("report.json"))
records = [json.load(open(path))["summary"] for path in glob.glob("corpus/runs/*.json")]
assert sorted(run["shard"]["index"] for run in records) == [1, 2, 2, 3, 4]
assert report["notes"] == [], report["notes"]
assert [finding["target"] for finding in report["findings"]] == ["rare/one_width"]
assert report["targets"][0]["cases"] == sum(run["targets"][0]["cases"] for run in records)
print("the campaign is complete: four shards, one of them in two runs")
PYTHON
