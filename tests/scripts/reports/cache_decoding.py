import time

import torch
import torch.nn.functional as F
from torch import nn


class Decoder(nn.Module):
    def __init__(self, vocab=20, d=8, longest=16):
        super().__init__()
        self.emb, self.qkv, self.out = nn.Embedding(vocab, d), nn.Linear(d, 3 * d), nn.Linear(d, vocab)
        self.register_buffer("k", torch.zeros(1, 1, longest, d), persistent=False)
        self.register_buffer("v", torch.zeros(1, 1, longest, d), persistent=False)

    def forward(self, token, pos):
        q, k, v = self.qkv(self.emb(token)).unsqueeze(1).chunk(3, -1)
        self.k[:, :, pos] = k
        self.v[:, :, pos] = v
        mask = torch.arange(self.k.size(2)) <= pos[:, None]
        return self.out(F.scaled_dot_product_attention(q, self.k, self.v, attn_mask=mask))[0, 0]


def next_token(model, token, pos):
    probs = model(token, pos).softmax(-1)
    return torch.multinomial(probs, 1), probs


torch.set_grad_enabled(False)
torch.set_float32_matmul_precision("high")
model = Decoder().eval()
next_token = torch.compile(next_token, backend="aot_eager", fullgraph=True)
token, pos, t0 = torch.tensor([[1]]), torch.tensor([0]), time.perf_counter()
for _ in range(12):
    token, _ = next_token(model, token.clone(), pos)
    pos += 1
print(f"{12 / (time.perf_counter() - t0):.1f} tokens/s")
