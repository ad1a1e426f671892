"""PgBouncer in transaction mode, in front of a throwaway cluster."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.postgres import RUN_AS, free_port, owned_folder
from tests.support.server import eventually

PROGRAM = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))

# Few server connections, taken in turn, so that a client meets another one in each transaction.
_CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={upstream}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
logfile = log
"""


@contextmanager
def pgbouncer(cluster):
    """Yields the URL of an empty database, through PgBouncer."""
    folder, port = owned_folder(), free_port()
    (folder / "users").write_text('"hbandit" ""\n')
    (folder / "pgbouncer.ini").write_text(_CONFIGURATION.format(upstream=cluster.port, port=port))
    with subprocess.Popen([PROGRAM, "--quiet", "pgbouncer.ini"], cwd=folder, **RUN_AS) as process:
        try:
            eventually(lambda: _listens(port))
            yield cluster.new_database().replace(f":{cluster.port}/", f":{port}/")
        finally:
            process.kill()
            shutil.rmtree(folder)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
