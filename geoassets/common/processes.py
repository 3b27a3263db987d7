"""Termination of worker processes when their parent exits."""

import multiprocessing
import os
import threading


def exit_with_parent() -> None:
    """Start a thread that terminates this worker process as soon as its parent exits, even by SIGKILL."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
