"""A model server in a process of its own, so that it can be killed. It prints its port.

python3 -m support.counting_model PORT STEPS

It has each task count to STEPS in the file `count`, one number a step, and keeps no state.
"""

import itertools
import signal
import sys
from urllib.parse import urlsplit

from support.model_server import ModelServer, answer, shell


def count_step(number):
    return f"echo {number} | tee -a count"


def reply(request):
    done = sum(message["role"] == "tool" for message in request["messages"])
    return shell(count_step(done + 1)) if done < int(sys.argv[2]) else answer("Counted.")


if __name__ == "__main__":
    server = ModelServer(itertools.repeat(reply), key=None, port=int(sys.argv[1]))
    print(urlsplit(server.url).port, flush=True)
    signal.pause()
