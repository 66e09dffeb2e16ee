"""A decode loop: one graph with an all-reduce in each layer, replayed for every token."""

import common
import torch
import torch.distributed as dist

LAYERS, TOKENS = 6, 200

torch.cuda.set_device(0)
dist.init_process_group("nccl")
torch.manual_seed(common.RANK)
weights = [torch.randn(256, 256, device="cuda") / 16 for _ in range(LAYERS)]
state = torch.ones(1, 256, device="cuda")


def decode():
    hidden = state
    for weight in weights:
        hidden = hidden @ weight
        dist.all_reduce(hidden)
        hidden = hidden.tanh()
    state.copy_(hidden)


decode()
torch.cuda.synchronize()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    decode()
tokens = []
for _ in range(TOKENS):
    graph.replay()
    tokens.append(state.argmax().item())
del graph
dist.destroy_process_group()
common.finish(tokens, replayed=LAYERS * (TOKENS - 1))
