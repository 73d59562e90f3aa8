"""This graph network trains in eager mode, but not once it is compiled."""

import sys

import torch
import torch.nn.functional as F


def loss(table, kinds, senders, receivers):
    nodes = F.embedding(kinds, table).sum(dim=1)
    totals = torch.zeros(3).index_add(0, receivers, nodes[senders])
    return totals.gather(0, senders.long()).square().sum()


def gradient(loss):
    table = torch.arange(4.0).reshape(2, 2).requires_grad_()
    ids = torch.tensor([[1, 0, 1], [0, 1, 2], [2, 2, 0]], dtype=torch.int32)
    loss(table, *ids).backward()
    return table.grad.tolist()


backend = sys.argv[1] if len(sys.argv) > 1 else "inductor"

print("eager:   ", gradient(loss))
try:
    compiled = gradient(torch.compile(loss, backend=backend))
except RuntimeError as error:  # the job's log kept only the message
    print("compiled:", str(getattr(error, "inner_exception", error)).splitlines()[0])
    sys.exit(1)
print("compiled:", compiled)
sys.exit(0 if compiled == gradient(loss) else 1)
