"""A real Dask scheduler and workers, each a process on loopback. Run as a script, it is one of them."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


class Cluster:
    def __init__(self):
        self.processes = []
        self.scheduler, self.address = self._start()

    def add_worker(self, **options):
        return self._start(self.address, **options)[0]

    def remove(self, *processes):
        for process in processes:
            with process:
                process.kill()

    def _start(self, *arguments, **options):
        process = subprocess.Popen([sys.executable, "-P", __file__, *arguments], stdout=subprocess.PIPE, **options)
        self.processes.append(process)
        address = process.stdout.readline().decode().strip()
        assert address.startswith("tcp://127.0.0.1:")
        return process, address


@contextmanager
def cluster():
    running = Cluster()
    try:
        yield running
    finally:
        running.remove(*running.processes)


async def _serve(scheduler=None):
    from distributed import Scheduler, Worker

    server = Worker(scheduler, nthreads=1, memory_limit=0, **LOOPBACK) if scheduler else Scheduler(port=0, **LOOPBACK)
    async with server:
        print(server.address, flush=True)
        await asyncio.Event().wait()  # A worker that was given up stays, with whatever job it has begun.


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
