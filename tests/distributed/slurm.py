"""Run the scripts of cluster/slurm on a real SLURM, with two nodes in networks of their own.

It runs under `tests.processes.in_own_network`, as root. FOLDER gets the logs and `results.json`.

    python -m tests.distributed.slurm FOLDER ARGUMENT...
"""

import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.processes import wait_until

SCRIPTS = Path(__file__).resolve().parents[2] / "cluster/slurm"
HOSTS = "127.0.0.1 localhost\n10.77.0.1 first\n10.77.0.2 second\n"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=first
SlurmUser=root
FirstJobId={first_job}
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
NodeName=first,second CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def shell(command):
    return subprocess.check_output(command, shell=True, text=True).strip()


def start_slurm(folder):
    assert list(psutil.net_if_addrs()) == ["lo"] and os.getpid() == 1, __doc__
    first_job = secrets.randbelow(10**6) + 1  # It names a folder in /tmp.
    (folder / "hosts").write_text(HOSTS)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, first_job=first_job))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 would ask systemd.
    # HOME stays the tests' own, in which Ray asks no cloud service.
    for name in ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME", "RAY_ADDRESS"):
        os.environ.pop(name, None)
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
    shell(
        f"mount --bind {folder}/hosts /etc/hosts && mount -t tmpfs tmpfs /run && "
        "mount -t tmpfs tmpfs /dev/shm && ip link set lo up && ip netns add second && "
        "ip link add first type veth peer name second netns second && "
        "ip addr add 10.77.0.1/24 dev first && ip link set first up && "
        "ip -n second link set lo up && "
        "ip -n second addr add 10.77.0.2/24 dev second && ip -n second link set second up"
    )
    daemons = {
        "first": ["slurmctld -D", "slurmd -D"],
        "second": ["nsenter --net=/run/netns/second slurmd -D"],
    }
    with (folder / "slurm.log").open("w") as log:
        for host, commands in daemons.items():
            for command in commands:
                named = ["unshare", "--uts", "sh", "-c", f"hostname {host} && exec {command}"]
                subprocess.Popen(named, stdout=log, stderr=log, cwd=folder)
    wait_until(lambda: subprocess.getoutput("sinfo -h -o %D/%T") == "2/idle", 60)


def run_requeue_and_cancel(folder, script, options, arguments):
    log = folder / f"{script}.log"
    log.touch()
    job = shell(
        f"sbatch --parsable --gpus-per-node=0 {options} --chdir={folder} --output={log} "
        f"{SCRIPTS}/{script}.sbatch {' '.join(arguments)} run.dir={folder}/{script}"
    )

    def state():
        time.sleep(0.3)
        return shell(f"squeue -h --states=all -j {job} -o %T")

    def wait_for(text):
        wait_until(lambda: text in log.read_text() or state() in ("FAILED", "COMPLETED"))

    wait_for("Epoch 2  loss")
    shell(f"scancel --batch --signal=USR1 {job}")  # As at the time limit.
    wait_until(lambda: state() not in ("RUNNING", "COMPLETING"))
    result = {"at the limit": state()}
    # SLURM would wait two minutes. Within the same second, the job's credential is still revoked.
    shell(f"scontrol update JobId={job} StartTime=now+4")
    wait_for("Resuming after")
    shell(f"scancel {job}")
    wait_until(lambda: state() not in ("RUNNING", "COMPLETING"))
    ray = [
        x for x in psutil.process_iter(["cmdline"]) if "ray" in " ".join(x.info["cmdline"] or [])
    ]
    left = psutil.wait_procs([x for x in ray if x.pid != 1], timeout=30)[1]
    shell(f"rm -rf /tmp/ray-{job}")
    return result | {"left running": [x.info["cmdline"] for x in left], "log": log.read_text()}


def main(folder, arguments):
    start_slurm(folder)
    scripts = {"one_node": "--cpus-per-task=2", "many_nodes": "--nodes=2 --cpus-per-task=1"}
    results = {x: run_requeue_and_cancel(folder, x, own, arguments) for x, own in scripts.items()}
    (folder / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
