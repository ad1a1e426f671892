"""nginx on loopback, ending TLS and taking the replicas in turn."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.postgres import free_port
from tests.support.server import eventually

PROGRAM = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))

# It tells the service nothing of the prefix, the host or the scheme.
_CONFIGURATION = """
daemon off; master_process off; pid pid; error_log log;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    upstream replicas {{ {servers} }}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate; ssl_certificate_key key;
        location {prefix} {{
            proxy_pass http://replicas/;
            add_header X-Replica $upstream_addr always;
        }}
    }}
}}
"""
_CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 "
    "-keyout key -out certificate"
)


@contextmanager
def nginx(prefix, upstream_ports):
    """Yields the address of the service. Its certificate is self-signed."""
    port, servers = free_port(), " ".join(f"server 127.0.0.1:{each};" for each in upstream_ports)
    with TemporaryDirectory(prefix="hbandit-test-") as folder:
        subprocess.run(_CERTIFY.split(), cwd=folder, check=True, capture_output=True)
        Path(folder, "nginx.conf").write_text(
            _CONFIGURATION.format(servers=servers, port=port, prefix=prefix)
        )
        with subprocess.Popen([PROGRAM, "-p", folder, "-c", "nginx.conf", "-e", "log"]) as process:
            try:
                # It writes this file once it listens.
                eventually(Path(folder, "pid").exists)
                yield f"https://127.0.0.1:{port}{prefix}"
            finally:
                process.kill()
