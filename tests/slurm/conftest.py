"""A Slurm cluster of one node, on loopback, that lives in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.forked import wait_until

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=only Nodes=ALL Default=YES State=UP
"""


def _said(*words):
    return subprocess.run(words, capture_output=True, text=True).stdout.strip()


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def _addresses_listening_on(ports):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    bound = [row[1].split(":") for row in rows if row[3] == "0A"]
    return [socket.inet_ntoa(bytes.fromhex(a)[::-1]) for a, port in bound if int(port, 16) in ports]


@pytest.fixture(scope="session")
def slurm():
    """Yields a function that runs one of Slurm's commands and returns what it printed."""
    if os.geteuid() or not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        pytest.fail("this needs root, and Debian's slurm-wlm and munge", pytrace=False)
    with ExitStack() as stack:
        # Not under pytest's folder, since a socket's path must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        host = socket.gethostname().split(".")[0]
        config, ports = folder / "slurm.conf", _free_ports()
        config.write_text(CONFIG.format(host=host, folder=folder, ports=ports))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(config))

        def start(*words):
            daemon = stack.enter_context(subprocess.Popen(words))
            stack.callback(daemon.terminate)

        subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key"], check=True)
        paths = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *paths)
        wait_until((folder / "munge.socket").exists, 20)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(lambda: _said("sinfo", "-h", "-o", "%t") == "idle", 60)
        assert _addresses_listening_on(ports) == ["127.0.0.1"] * 2
        yield _said
        _said("scancel", "--partition=only")
        wait_until(lambda: not _said("squeue", "-h"), 60)
