"""A throwaway PostgreSQL, for the tests and the benchmark. It listens only on a socket in its own folder."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path


def _programs() -> Path | None:
    """The folder of the first PostgreSQL on the PATH that has pgvector."""
    for folder in (path.resolve().parent for x in os.get_exec_path() if (path := Path(x, "initdb")).exists()):
        if (config := folder / "pg_config").exists():
            shared = subprocess.run([config, "--sharedir"], capture_output=True, text=True).stdout.strip()
            if Path(shared, "extension", "vector.control").exists():
                return folder
    return None


def has_postgres() -> bool:
    return _programs() is not None


class Postgres:
    """A server that runs within a `with` block."""

    def __init__(self) -> None:
        self._folder, self._numbers = Path(tempfile.mkdtemp()), count()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __enter__(self) -> "Postgres":
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C", "data")
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self) -> str:
        """The URL of an empty one."""
        self._run("createdb", "--host", str(self._folder), "--username", "postgres", name := f"d{next(self._numbers)}")
        return f"postgresql://postgres@/{name}?host={self._folder}"

    def start(self) -> None:
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {self._folder} -c listen_addresses=")

    def stop(self) -> None:
        """Stops it as a crash would, with no checkpoint."""
        self._run("pg_ctl", "stop", "-D", "data", "--mode", "immediate")

    def crash_and_restart(self) -> None:
        self.stop()
        self.start()

    def _run(self, program: str, *arguments: str) -> None:
        path = Path(_programs() or "", program)
        subprocess.run([path, *arguments], cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)
