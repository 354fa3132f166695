"""A program that imports the command line once, and forks a process for each command that it reads from its input.

The imports are five sixths of a short command's time.
"""

import gc
import json
import os
import signal
import sys

TIMEOUT = 180


def _become(request):
    os.chdir(request["cwd"])
    os.environ.update(request["settings"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(request["outputs"], 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    sys.argv[1:] = request["arguments"]
    signal.alarm(TIMEOUT)


def _serve():
    gc.disable()
    from airflow_oncall import __main__, cli  # noqa: F401

    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            _become(json.loads(line))
            __main__.main()
            return


if __name__ == "__main__":
    _serve()
