"""A gateway's state directory, and a disk under it that a test can stall or break."""

import re
import subprocess
from pathlib import Path

SYNC = """
#include <errno.h>
#include <unistd.h>

int fsync(int fd)
{
	while (!access(FOLDER "/stall", F_OK)) {
		symlink(".", FOLDER "/stalled");
		usleep(10000);
	}
	errno = EIO;
	return access(FOLDER "/broken", F_OK) ? 0 : -1;
}

int fdatasync(int fd)
{
	return fsync(fd);
}
"""


class Disk:
    """Syncs wait while the file `stall` exists, and fail while `broken` does."""

    def __init__(self, running):
        folder, spawn = running.folder, running.spawn
        self.stall, self.stalled, self.broken = (folder / n for n in ("stall", "stalled", "broken"))
        library = folder / "sync.so"
        command = ["cc", "-shared", "-fPIC", f'-DFOLDER="{folder}"', "-o", library, "-xc", "-"]
        subprocess.run(command, input=SYNC, text=True, check=True)
        running.spawn = lambda words: spawn(["env", f"LD_PRELOAD={library}", *words])


def lose_memory(folder):
    """Removes the shared memory of the ledgers in the folder, as a power cut does."""
    for ledger in Path(folder).glob("*/sequences*"):
        found = ledger.is_file() and re.search(rb"tallies (\w{16})", ledger.read_bytes())
        if found:
            Path("/dev/shm", f"esplane-{found[1].decode()}").unlink(missing_ok=True)
