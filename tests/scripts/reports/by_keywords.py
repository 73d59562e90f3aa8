import torch

def model_func(input, target):
    out = torch.nn.functional.multilabel_margin_loss(input, target=target,)
    return out

op_config = {'input':torch.randn([2, 4],dtype=torch.float32, device='cuda'),'target':torch.tensor([[2, 0, -1, -1], [1, -1, -1, -1]], device='cuda:0'),}

compiled_eager = torch.compile(model_func, backend="eager")
out1 = compiled_eager(**op_config)
compiled_decomp = torch.compile(model_func, backend="aot_eager_decomp_partition", )
out2 = compiled_decomp(**op_config)
torch.testing.assert_close(out1, out2)
