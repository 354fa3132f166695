"""A program that imports the command line once, and forks a process for each command that it reads from its input.

The imports are five sixths of a short command's time. Each line of input gets one line of output: the id of the new
process or, for `{"poll": id}`, that process's exit status, which is null while it runs.
"""

import gc
import json
import os
import runpy
import sys


def _become(request):
    os.chdir(request["cwd"])
    os.environ.update(request["variables"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(request["outputs"], 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.argv[1:] = request["arguments"]


def _exit_status(pid):
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def _serve():
    gc.disable()
    from airflow_oncall import cli, service  # noqa: F401

    for request in map(json.loads, sys.stdin):
        if "poll" in request:
            print(json.dumps(_exit_status(request["poll"])), flush=True)
        elif child := os.fork():
            print(child, flush=True)
        else:
            _become(request)
            runpy.run_module(request["module"], run_name="__main__", alter_sys=True)
            return


if __name__ == "__main__":
    _serve()
