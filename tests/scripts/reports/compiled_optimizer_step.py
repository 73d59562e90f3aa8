import torch

model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
opt = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
steps = 0


@torch.compile(backend="aot_eager")
def train_step(x):
    global steps
    steps += 1
    loss = model(x).pow(3).mean()
    loss.backward()
    opt.step()
    opt.zero_grad()
    return loss.detach()


for _ in range(3):
    print(train_step(torch.randn(8, 4)))
assert steps == 3 and model[1].num_batches_tracked == 3
