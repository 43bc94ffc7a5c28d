"""Four ranks load what three have saved."""

import sys

import pytest
import torch
import torch.distributed.checkpoint as dcp
from compare import ranks, slow_store
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import tensor_loader
from support import assert_same, mixtral, on_meta

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

TOKENS = torch.tensor([[1, 4000, 7]])


def network(seed=0):
    """Rows that four ranks share unevenly, and fewer rows than ranks."""
    torch.manual_seed(seed)
    return nn.Sequential(nn.Embedding(8191, 1024), nn.Linear(1024, 12), nn.Linear(12, 6), nn.Linear(6, 2))


def sharded(model, mesh):
    for layer in (*model, model):
        fully_shard(layer, mesh=mesh)
    return model


def whole(model):
    return {name: tensor.full_tensor() for name, tensor in model.state_dict().items()}


def save(folder):
    dcp.save(sharded(network(), init_device_mesh("cpu", (3,))).state_dict(), checkpoint_id=folder)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store") / "bucket/checkpoint"
    ranks.run(3, save, folder)
    return folder


def load_fully_sharded(source):
    with torch.device("meta"):
        model = network()
    sharded(model, init_device_mesh("cpu", (4,))).to_empty(device="cpu")
    assert tensor_loader.load_into(model, source) == ([], [])
    assert_same(whole(model), network().state_dict())
    assert_same(model(TOKENS), network()(TOKENS))


def test_ranks_together_fetch_the_checkpoint_once(checkpoint):
    with slow_store.serve(checkpoint.parents[1]) as store:
        ranks.run(4, load_fully_sharded, "s3://bucket/checkpoint", variables=store.variables)
        fetched = store.take_traffic()["bytes"]
    assert 0.99 < fetched / sum(file.stat().st_size for file in checkpoint.iterdir()) < 1.1


def load_over_tensor_parallelism(source):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    model = network(seed=1).bfloat16()
    parallelize_module(model, mesh["tensor"], {"1": ColwiseParallel(), "2": RowwiseParallel()})
    tensor_loader.load_into(sharded(model, mesh["data"]), source)
    assert_same(whole(model), network().bfloat16().state_dict())


def test_shards_of_shards_are_filled_from_disk_and_cast(checkpoint):
    ranks.run(4, load_over_tensor_parallelism, checkpoint)


def load_every_placement(path):
    mesh, state = init_device_mesh("cpu", (2, 2)), torch.load(path)
    kinds = [
        Replicate(),
        Shard(0),
        Shard(1),
        _StridedShard(0, split_factor=2),
        _StridedShard(1, split_factor=3),
    ]
    for placements in ([first, second] for first in kinds for second in kinds):
        expected = {
            name: distribute_tensor(each, mesh, placements, src_data_rank=None)
            for name, each in state.items()
        }
        found = {name: each.clone() for name, each in expected.items()}
        for each in found.values():
            each.to_local().zero_()
        tensor_loader.load_into(found, path)
        for name in state:
            assert_same(found[name].to_local(), expected[name].to_local())

    summands = DTensor.from_local(torch.zeros(8, 12), mesh, [Partial(), Replicate()])
    with pytest.raises(ValueError, match="placement"):
        tensor_loader.load_into({"even": summands}, path, strict=False)


def test_every_placement_gets_the_shard_that_pytorch_gives_it(saved):
    path = saved({"even": torch.randn(8, 12), "uneven": torch.randn(7, 11), "tiny": torch.randn(1, 2)})
    ranks.run(4, load_every_placement, path)


def load_experts(url, folder):
    import transformers

    expected = transformers.MixtralForCausalLM.from_pretrained(folder)
    mesh, tokens = init_device_mesh("cpu", (2,)), torch.tensor([[1, 40, 7]])
    for makes_memory in (False, True):
        model = on_meta(expected)
        for module in (*model.model.layers, model):
            fully_shard(module, mesh=mesh)
        if makes_memory:
            model.to_empty(device="cpu")
        assert tensor_loader.load_into(model, url) == ([], [])
        assert_same(whole(model), expected.state_dict())
        assert_same(model(tokens).logits, expected(tokens).logits)


def test_rank_fetches_only_its_own_experts_of_a_tied_model(tmp_path):
    folder = tmp_path / "bucket/model"
    sizes = {"hidden_size": 256, "intermediate_size": 2048, "num_hidden_layers": 1, "vocab_size": 51}
    mixtral(num_local_experts=4, tie_word_embeddings=True, **sizes).save_pretrained(folder)
    with slow_store.serve(tmp_path) as store:
        ranks.run(2, load_experts, "s3://bucket/model", folder, variables=store.variables)
        fetched_in_each_load = store.take_traffic()["bytes"] / 2
    assert 0.99 < fetched_in_each_load / (folder / "model.safetensors").stat().st_size < 1.2
