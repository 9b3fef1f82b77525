"""Names a process so that another one can tell whether it still lives."""

import os
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import psutil


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    started_at: datetime

    @classmethod
    def current(cls) -> Self:
        return cls(socket.gethostname(), os.getpid(), datetime.fromtimestamp(psutil.Process().create_time(), UTC))

    @property
    def died(self) -> bool:
        """Known only on its own host."""
        if self.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(self.pid)
            pid_reused = abs(process.create_time() - self.started_at.timestamp()) > 5
            return pid_reused or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True
        except psutil.AccessDenied:
            return False
