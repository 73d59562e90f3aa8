import torch
import torch._dynamo as dynamo

todo = {"warmup", "train"}


@dynamo.optimize("eager")
def advance(x, pending):
    x = x + 1
    pending -= {"warmup"}
    return x * len(pending)


print(advance(torch.zeros(2), todo))
print(todo)  # 'warmup' should be gone
