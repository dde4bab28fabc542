"""One of the two processes of test_distributed.py. Arguments: its rank, and a file to meet by."""

import copy
import sys

import torch
import torch.distributed as dist
from torch import nn

import isotile.torch  # noqa: F401


def check_collectives(rank):
    def mine(who=rank):
        return torch.arange(4.0, device="npu") + 10 * who

    def expect(tensor, values):
        assert tensor.tolist() == values, (tensor, values)

    dist.all_reduce(x := mine())
    expect(x, [10, 12, 14, 16])
    dist.all_reduce((x := mine())[::2], dist.ReduceOp.AVG, async_op=True).wait()
    expect(x[::2], [5, 7])
    dist.reduce(x := mine(), 1, dist.ReduceOp.MIN)
    expect(x, [0, 1, 2, 3])
    dist.broadcast(x := mine(), 1)
    expect(x, [10, 11, 12, 13])
    dist.all_gather(parts := [mine(), mine()], mine())
    expect(torch.cat(parts)[3:5], [3, 10])
    dist.all_gather_into_tensor(x := mine(), mine()[:2])
    expect(x, [0, 1, 10, 11])
    dist.reduce_scatter_tensor(x := mine()[:2], mine())
    expect(x, [10 + 4 * rank, 12 + 4 * rank])
    dist.all_to_all_single(x := mine(), mine())
    expect(x, [2 * rank, 2 * rank + 1, 2 * rank + 10, 2 * rank + 11])
    dist.scatter(x := mine(), None if rank else [mine(5), mine(6)], 0)
    expect(x, mine(5 + rank).tolist())
    (dist.recv if rank else dist.send)(x := mine(), 1 - rank)
    expect(x, [0, 1, 2, 3])
    dist.all_gather_object(objects := [None, None], "x" * rank)
    assert objects == ["", "x"]
    dist.all_reduce(x := mine(), group=dist.new_group([0, 1]))
    expect(x, [10, 12, 14, 16])
    dist.barrier()


def check_training(rank, wrap):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Embedding(20, 16), layer, nn.Linear(16, 20))
    ids = torch.randint(20, (8, 6))

    def train(model, ids, combine):
        optimizer, losses = torch.optim.AdamW(model.parameters(), 3e-3), []
        for _ in range(50):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.roll(1, 1).flatten())
            loss.backward()
            optimizer.step()
            combine(loss := loss.detach())
            losses.append(loss.item())
        return losses

    shared = nn.parallel.DistributedDataParallel(copy.deepcopy(model).npu(), device_ids=[rank])
    found = train(
        wrap(shared), ids.chunk(2)[rank].npu(), lambda x: dist.all_reduce(x, dist.ReduceOp.AVG)
    )
    torch.testing.assert_close(found, train(model, ids, id), rtol=1e-3, atol=0)
    assert found[-1] < 0.7 * found[0]


if __name__ == "__main__":
    rank = int(sys.argv[1])
    torch.set_num_threads(1)
    torch.npu.set_device(rank)
    dist.init_process_group("hccl", f"file://{sys.argv[2]}", rank=rank, world_size=2)
    check_collectives(rank)
    check_training(rank, lambda model: model)
    check_training(rank, torch.compile(backend="isotile"))
    dist.destroy_process_group()
