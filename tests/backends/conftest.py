"""A real OpenSearch on loopback.

`OPENSEARCH_PREFIX` names a conda environment that has it. Otherwise micromamba makes one.
"""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from receivers import closed_port, wait_for
from support import command

SETTINGS = """
discovery.type: single-node
network.host: 127.0.0.1
http.port: {http}
transport.port: {transport}
path.data: {folder}/data
path.logs: {folder}/logs
cluster.routing.allocation.disk.threshold_enabled: false
"""


def installed():
    prefix = Path(os.environ.get("OPENSEARCH_PREFIX") or Path(sys.prefix, "opensearch"))
    if not (prefix / "libexec/opensearch").exists():
        assert shutil.which("micromamba"), "install micromamba, or set OPENSEARCH_PREFIX"
        command("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "opensearch=3.5")
    (prefix / "libexec/opensearch/plugins").mkdir(exist_ok=True)
    return prefix


@pytest.fixture(scope="session")
def opensearch():
    """The server's address."""
    prefix = installed()
    home = prefix / "libexec/opensearch"
    with closed_port() as http, closed_port() as transport:
        url = f"http://127.0.0.1:{http}"
    with tempfile.TemporaryDirectory() as folder:
        config = shutil.copytree(home / "config", Path(folder, "config"))
        settings = SETTINGS.format(http=http, transport=transport, folder=folder)
        (config / "opensearch.yml").write_text(settings)
        options = (config / "jvm.options").read_text().replace("logs/", f"{folder}/")
        (config / "jvm.options").write_text(options)
        user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None  # it refuses root
        for path in [Path(folder), *Path(folder).rglob("*")] if user else []:
            os.chown(path, user, -1)
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": folder,
        }
        output = Path(folder, "output")
        with output.open("wb") as file:
            streams = {"stdout": file, "stderr": file, "start_new_session": True}
            server = subprocess.Popen(
                home / "bin/opensearch", env=environment, user=user, **streams
            )

        def is_ready():
            assert server.poll() is None, output.read_text()[-4000:]
            return "] started" in output.read_text()

        try:
            wait_for(is_ready, 300)
            yield url
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
