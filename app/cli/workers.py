"""Keeping several worker processes running."""

import logging
from time import monotonic

from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Multiprocess, Process

log = logging.getLogger("highdraw")
RETRY_SECONDS = 5
EXIT_SECONDS = 2


class Workers(Multiprocess):
    """Where uvicorn stops all workers if one cannot start, this goes on while any can serve."""

    failed = False
    _retry_at = 0.0

    def keep_subprocess_alive(self) -> None:
        if retrying := monotonic() > self._retry_at:
            self._retry_at = monotonic() + RETRY_SECONDS
        for place, process in enumerate(self.processes):
            process.child_conn.close()  # or the ping of a dying worker would wait out its time
            if self.should_exit.is_set() or process.is_alive(
                self.config.timeout_worker_healthcheck
            ):
                continue
            process.process.join(EXIT_SECONDS)
            process.kill()  # it may be hung
            process.join()
            if process.exitcode != STARTUP_FAILURE:
                log.error("Worker %s has died. Starting another", process.pid)
            elif all(each.exitcode == STARTUP_FAILURE for each in self.processes):
                self.failed = True
                self.should_exit.set()
                return
            elif not retrying:
                continue
            self.processes[place] = Process(self.config, self.sockets)
            self.processes[place].start()
