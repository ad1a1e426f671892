import shutil
from pathlib import Path

from tests.support.node import FOLDER, PACKAGES, node
from tests.support.server import Server

EXAMPLE = Path(__file__).parents[2] / "examples" / "checkout.ts"


def test_the_example_compiles_against_generated_types_and_runs(tmp_path):
    for file in (EXAMPLE, FOLDER / "types.ts", FOLDER / "package.json"):
        shutil.copy(file, tmp_path)
    (tmp_path / "node_modules").symlink_to(PACKAGES)
    with Server(f"sqlite:///{tmp_path}/hbandit.db", admin_keys="admin") as server:
        generator = PACKAGES / ".bin/openapi-typescript"
        node(generator, f"{server.url}/openapi.json", "--output", "hbandit.d.ts", cwd=tmp_path)
        options = ["--strict", "--skipLibCheck", "--module", "nodenext"]
        node(PACKAGES / ".bin/tsc", *options, "checkout.ts", "types.ts", cwd=tmp_path)
        output = node("checkout.js", cwd=tmp_path, HBANDIT_URL=server.url, HBANDIT_KEY="admin")
    assert output == "ten-off leads after 200 orders\n"
