"""The PyTorch and Lightning adapters in training code that is less tidy than the examples."""

import copy
from collections import namedtuple
from itertools import cycle, pairwise

import lightning.pytorch as lightning
import numpy as np
import pytest
import torch
import torch.distributed as dist
from numpy.testing import assert_array_equal
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, RandomSampler, TensorDataset

from crf.dropout.lightning import DeterministicDropout as LightningDropout
from crf.dropout.torch import DeterministicDropout
from crf.dropout.torch._capture import _like

from .test_torch import (
    BODIES,
    DEVICE,
    Custom,
    Lit,
    X,
    Y,
    assert_close,
    captured,
    network,
    same_weights,
    sgd,
    train,
)

LOADER = DataLoader(TensorDataset(X, Y), 32)


def test_a_frozen_layer_is_refused_by_name():
    model = network()
    masks = DeterministicDropout(model, "0")
    model[0].requires_grad_(False)
    for job in lambda: masks.update(X, Y), lambda: DeterministicDropout(model, "0"):
        with pytest.raises(ValueError, match=r"Layer '0'.*frozen"):
            job()
    assert same_weights(model, network())


def test_the_head_of_a_frozen_backbone_is_masked_at_once():
    backbone = nn.Linear(10, 10).requires_grad_(False)
    backbone.weight.copy_(torch.eye(10))
    masks = DeterministicDropout(nn.Sequential(backbone, network()).to(DEVICE), random_state=0)
    masks.update(X, Y)
    assert list(masks.masks) == ["1.0"] and masks.masks["1.0"][:2].all()
    assert masks.history[0]["inputs_kept"] < 10


class Encoder(nn.Module):
    """Like a pretrained text model: tokens pass dense layers before a head sees their mean."""

    def __init__(self):
        super().__init__()
        self.tokens, self.query = nn.Embedding(20, 8), nn.Linear(8, 8)
        self.pooler, self.head = nn.Linear(8, 8), nn.Linear(8, 3)

    def forward(self, input_ids, attention_mask):
        steps = self.query(self.tokens(input_ids)) * attention_mask[..., None]
        return {"logits": self.head(self.pooler(steps.mean(dim=1)).tanh())}


def test_a_text_model_takes_dicts_with_labels_and_keeps_its_attention():
    model, tokens = Encoder().to(DEVICE), (X[:, :5].abs() * 4).long().clamp(max=19)
    batch = {"input_ids": tokens, "attention_mask": tokens > 0, "labels": Y}
    before, masks = copy.deepcopy(model), DeterministicDropout(model, random_state=0)
    masks.update([batch])
    assert list(masks.masks) == ["pooler"] and same_weights(model, before)
    assert masks.history[0]["reason"] == "learnt inputs have not trained yet"
    masks.update([batch])
    assert masks.history[1]["n_rows"] == 192 and type(model.query) is nn.Linear


@pytest.mark.parametrize("as_loader", [False, True])
def test_clearly_more_rows_choose_again(as_loader):
    torch.manual_seed(0)
    x, model = torch.randn(1000, 30), nn.Sequential(nn.Linear(30, 8), nn.ReLU(), nn.Linear(8, 2))
    y, masks = (x[:, 7] * x[:, 9] > 0).long(), DeterministicDropout(model, random_state=0)
    for n in 64, 100, 1000, 1000:
        data = x[:n], y[:n]
        masks.update(*([DataLoader(TensorDataset(*data), 32)] if as_loader else data))
    assert [entry["n_rows"] for entry in masks.history] == [64, 64, 1000, 1000]
    assert np.flatnonzero(masks.masks["0"].any(axis=1)).tolist() == [7, 9]


def test_a_parameter_elsewhere_does_not_make_the_inputs_learnt_and_later_updates_read_nothing():
    model = Custom(lambda m, x: m.fc(x) / m.temperature)
    model.temperature = nn.Parameter(torch.ones((), device=DEVICE))
    masks = DeterministicDropout(model, random_state=0)
    masks.update(LOADER)
    masks.update(batches := iter(LOADER))
    assert masks.history[0]["dropped"] > 0 and len(list(batches)) == 6


class HeadFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.body = nn.Linear(7, 3, device=DEVICE), nn.Linear(10, 7, device=DEVICE)

    def forward(self, x):
        return self.head(self.body(x).relu())


def test_the_first_layer_is_the_first_to_run():
    masks, resumed = DeterministicDropout(model := HeadFirst()), DeterministicDropout(HeadFirst())
    masks.update(X, Y)
    resumed.load_state_dict(masks.state_dict())
    assert list(masks.masks) == list(resumed.masks) == ["body"]
    assert type(model.head) is nn.Linear


@pytest.mark.parametrize("make", [sgd, lambda model: torch.optim.AdamW(model.parameters())])
def test_pruned_weights_are_zero_whatever_the_optimizer(make):
    model = network()
    average = AveragedModel(model)  # made before the masks
    masks, optimizer = DeterministicDropout(model, sparsity=0.6, random_state=0), make(model)
    for _ in range(3):
        train(model, masks, optimizer)
        average.update_parameters(model)
    keep = masks.masks["0"]
    assert masks.history[-1]["dropped"] == 0.6
    assert_array_equal(model.state_dict()["0.weight"].T.cpu() != 0, keep)
    assert masks.importances["0"][keep].min() >= masks.importances["0"][~keep].max()
    model.load_state_dict(average.module.state_dict())
    masks.remove()
    assert_array_equal(model[0].weight.T.cpu() != 0, keep)
    optimizer.zero_grad()
    model(X).sum().backward()
    optimizer.step()
    assert np.mean(model[0].weight.detach().cpu().numpy() == 0) < 0.1


def test_a_high_sparsity_spares_every_useful_input_and_holds_steady():
    torch.manual_seed(0)
    x, model = torch.randn(2000, 20), nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 1))
    y = x[:, :5] @ torch.tensor([2.0, 1.5, 1, 1, 1])
    masks = DeterministicDropout(model, sparsity=0.9, random_state=0)
    masks.update(x, y)
    kept = masks.masks["0"].sum(axis=1)
    assert kept[0] == kept.max() and kept[:5].min() > 2 * kept[5:].max()
    masks.update(x, y)
    assert masks.history[-1]["changed"] < 0.03


def test_sparsity_excludes_kappa():
    with pytest.raises(ValueError, match="exclude each other"):
        DeterministicDropout(network(), kappa=0, sparsity=0.5)


def test_the_default_sees_fixed_inputs_once_and_learnt_ones_ever_more_seldom():
    model, seen = network(), []
    masks, optimizer = DeterministicDropout(model, ["0", "2"], random_state=0), sgd(model)
    for _ in range(9):
        train(model, masks, optimizer)
        seen.append(masks.importances)
    is_new = [new.get("2") is not old.get("2") for old, new in pairwise([{}, *seen])]
    assert np.flatnonzero(is_new).tolist() == [1, 2, 4, 8] and seen[0]["0"] is seen[-1]["0"]
    assert len(masks.history) == 18 and masks.history[1]["dropped"] == 0


def test_a_learnt_input_that_becomes_useful_gets_its_connections_back():
    torch.manual_seed(0)
    x, front = torch.randn(1000, 8), nn.Conv1d(8, 8, 1, bias=False)
    model = nn.Sequential(nn.Unflatten(1, (8, 1)), front, nn.Flatten(), nn.Linear(8, 16), nn.ReLU())
    masks = DeterministicDropout(model, random_state=0)
    masks.update(x, (x[:, 0] > 0).long())
    assert masks.masks["3"].all()
    for place in 0, 5:
        front.weight.data = torch.eye(8).roll(place, 0)[..., None]
        masks.update(x, (x[:, 0] > 0).long())
        assert np.flatnonzero(masks.masks["3"].all(axis=1)).tolist() == [place]


@pytest.mark.parametrize("are_learnt", [False, True])
def test_a_small_gain_cuts_fixed_inputs_but_not_learnt_ones(are_learnt):
    torch.manual_seed(0)
    x, front = torch.randn(1000, 20), nn.BatchNorm1d(20).requires_grad_(are_learnt)
    masks = DeterministicDropout(nn.Sequential(front, nn.Linear(20, 1)), ["1"], random_state=0)
    y = x[:, 0] + torch.randn(1000)
    for _ in range(2):
        masks.update(x, y)
    entry = masks.history[-1]
    assert 0.9 < entry["loss_without_others"] / entry["loss_with_all"] < 0.97
    assert (entry["inputs_kept"] == 20) == are_learnt


def test_the_history_shows_that_nothing_was_masked():
    torch.manual_seed(0)
    x, model = torch.randn(1000, 6), nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 1))
    masks = DeterministicDropout(model, random_state=0)
    masks.update(x, x.sum(dim=1))
    [entry] = masks.history
    assert (entry["dropped"], entry["inputs_kept"]) == (0, 6) and "no better" in entry["reason"]
    assert entry["loss_with_all"] < 0.05 and entry["loss_without_others"] == pytest.approx(0.5, 0.2)


def test_inputs_are_seen_again_once_the_layer_before_is_unfrozen():
    front = nn.BatchNorm1d(10, device=DEVICE).requires_grad_(False)
    masks = DeterministicDropout(nn.Sequential(front, network()), random_state=0)
    masks.update(X, Y)
    first = masks.importances["1.0"]
    front.requires_grad_(True)
    masks.update(X, Y)
    assert masks.importances["1.0"] is not first


@pytest.mark.parametrize("tie", [lambda weight: weight, lambda weight: nn.Parameter(weight.T)])
def test_a_layer_that_shares_its_weight_is_refused_by_name(tie):
    model = nn.Sequential(nn.Linear(10, 10), nn.ReLU(), nn.Linear(10, 10))
    model[2].weight = tie(model[0].weight)
    with pytest.raises(ValueError, match=r"Layer '0'.*shares its weight"):
        DeterministicDropout(model)


def test_a_copy_of_a_pruned_model_stays_pruned_under_a_penalty():
    model = network()
    masks = DeterministicDropout(model, random_state=0)
    masks.update(X, Y)
    twin = copy.deepcopy(model)
    (twin[0].weight - 1).square().sum().backward()
    sgd(twin).step()
    assert not masks.masks["0"].all()
    assert_array_equal(twin[0].weight.T.cpu() != 0, masks.masks["0"])


def test_removal_names_a_layer_that_has_since_been_parametrized():
    model = network()
    masks = DeterministicDropout(model, random_state=0)
    masks.update(X, Y)
    nn.utils.parametrizations.weight_norm(model[0])
    with pytest.raises(ValueError, match="Layer '0' has been parametrized"):
        masks.remove()
    nn.utils.parametrize.remove_parametrizations(model[0], "weight")
    masks.remove()
    assert type(model[0]) is nn.Linear


@pytest.mark.filterwarnings("error")
def test_harm_to_a_trained_network_is_reported_before_anything_changes():
    model = network()
    train(model, DeterministicDropout(model, sparsity=0), sgd(model), epochs=10)
    before = copy.deepcopy(model)
    worst_first = {"importance": lambda *_: np.arange(160.0).reshape(10, 16), "sparsity": 0.3}
    with pytest.raises(UserWarning, match=r"Pruning \['0'\] cuts the network's accuracy"):
        DeterministicDropout(model, **worst_first).update(X, Y)
    assert same_weights(model, before)


def test_padding_is_not_averaged_in():
    x = torch.stack([X, 3 * X, 0 * X], dim=1)
    assert_close(captured(Custom(BODIES["logits"]), "fc", x)[0], 2 * X)
    model = nn.Sequential(nn.Embedding(4, 5), nn.Linear(5, 3)).to(DEVICE)
    tokens = torch.stack([Y + 1, 0 * Y], dim=1)
    assert_close(captured(model, "1", tokens)[0], model[0](Y + 1))


@pytest.mark.parametrize(("n_outputs", "task"), [(1, "regression"), (50, "classification")])
def test_the_models_outputs_say_what_whole_numbers_are(n_outputs, task):
    y = (X[:, 4] * (2 if n_outputs == 1 else 8) + 25).round().clamp(0, 49)
    model = nn.Sequential(nn.Linear(10, 8), nn.ReLU(), nn.Linear(8, n_outputs)).to(DEVICE)
    auto, told = (
        DeterministicDropout(model, task=each, prune=False, random_state=0)
        for each in ("auto", task)
    )
    auto.update(X, y)
    told.update(X, y)
    assert_array_equal(auto.importances["0"], told.importances["0"])
    assert auto.masks["0"][4].all()


def test_batches_of_other_forms():
    model, twos = Custom(BODIES["logits"]), torch.full((192, 1), 2.0, device=DEVICE)
    inputs = namedtuple("Inputs", "x scale")(X, twos)
    forms = {
        "dict": ({"x": X, "scale": twos, "y": Y}, lambda batch: (inputs, batch["y"])),
        "tuple of 3": ((X, twos, Y), lambda batch: (batch[:2], batch[2])),
    }
    expected = DeterministicDropout(model, prune=False, random_state=0)
    expected.update([namedtuple("Batch", "inputs y")(inputs, Y)])
    for name, (batch, unpack) in forms.items():
        with pytest.raises(ValueError, match=f"A batch is a {name}.*unpack="):
            DeterministicDropout(model).update([batch])
        masks = DeterministicDropout(model, prune=False, random_state=0, unpack=unpack)
        masks.update([batch])
        assert_array_equal(masks.importances["fc"], expected.importances["fc"])


def test_a_masked_model_can_be_scripted():
    model = nn.Sequential(
        nn.Unflatten(1, (10, 1)), nn.Conv1d(10, 4, 1), nn.Flatten(), nn.Linear(4, 3)
    ).to(DEVICE)
    DeterministicDropout(model, ["1", "3"], prune=False).update(X, Y)
    assert torch.allclose(torch.jit.script(model)(X), model(X))


def test_inputs_are_cast_before_they_move(monkeypatch):
    moved, to = [], torch.Tensor.to
    monkeypatch.setattr(
        torch.Tensor, "to", lambda self, where: moved.append((self.dtype, where)) or to(self, where)
    )
    _like(torch.zeros(1, device="meta"), np.zeros(3))
    assert moved[-1] == (torch.float32, torch.device("meta"))


def test_a_sharded_model_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        masks = DeterministicDropout(model := network().cpu())
        fully_shard(model, mesh=dist.init_device_mesh("cpu", (1,)))
        for job in lambda: masks.update(X, Y), lambda: DeterministicDropout(model):
            with pytest.raises(ValueError, match="sharded by FSDP"):
                job()
    finally:
        dist.destroy_process_group()


def fit(module, loader, *callbacks, ckpt_path=None, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(each, lightning.callbacks.ModelCheckpoint) for each in callbacks)
    trainer = lightning.Trainer(
        callbacks=list(callbacks),
        devices=1,
        enable_checkpointing=saves,
        **{"max_epochs": 1} | quiet | options,
    )
    trainer.fit(module, loader, ckpt_path=ckpt_path)


class Late(Lit):
    def __init__(self):
        lightning.LightningModule.__init__(self)

    def configure_model(self):
        self.net = network()

    def on_before_batch_transfer(self, batch, dataloader_idx):
        return {"x": batch[0] + 1, "y": batch[1]}

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        return batch["x"].to(device) * 2, batch["y"].to(device)

    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch[0] - 5, batch[1]


def test_lightning_finds_late_layers_and_runs_the_transfer_hooks():
    seen = []
    fit(
        Late(),
        LOADER,
        LightningDropout(importance=lambda x, *_: seen.append(x) or np.ones((10, 16))),
    )
    assert_close(seen[0], 2 * X - 3)


def test_lightning_resumes_from_an_epochs_last_step(tmp_path):
    saver = lightning.callbacks.ModelCheckpoint(tmp_path, "saved", every_n_train_steps=6)
    fit(Lit(), LOADER, LightningDropout(random_state=0), saver)
    fit(unbroken := Lit(), LOADER, LightningDropout(random_state=0), max_epochs=3)
    fit(
        resumed := Lit(),
        LOADER,
        masks := LightningDropout(),
        max_epochs=3,
        ckpt_path=tmp_path / "saved.ckpt",
    )
    assert len(masks.history) == 3 and same_weights(resumed, unbroken)


class Stream(IterableDataset):
    def __init__(self, batches=None):
        self.batches = batches

    def __iter__(self):
        yield from self.batches or cycle([(X, Y)])


def test_lightning_refuses_a_loader_that_can_be_read_once_and_samples_an_endless_one():
    batches = iter(LOADER)
    with pytest.raises(ValueError, match="only once"):
        fit(Lit(), DataLoader(Stream(batches), None), LightningDropout())
    assert len(list(batches)) >= 4
    fit(Lit(), DataLoader(Stream(), None), masks := LightningDropout(), max_steps=2)
    assert masks.importances["net.0"].shape == (10, 16)


def test_an_update_leaves_a_generator_inside_a_batch_sampler_alone():
    rows, generator = TensorDataset(X, Y), torch.Generator().manual_seed(0)
    sampler = BatchSampler(RandomSampler(rows, generator=generator), 32, False)
    before = generator.get_state()
    DeterministicDropout(network()).update(DataLoader(rows, batch_sampler=sampler))
    assert torch.equal(generator.get_state(), before)


@pytest.mark.parametrize("several", [[LOADER, LOADER], {"a": LOADER, "b": LOADER}])
def test_lightning_asks_which_of_several_loaders_to_use(several):
    with pytest.raises(ValueError, match=r"several training loaders.*data="):
        fit(Lit(), several, LightningDropout())


def test_lightning_skips_a_batch_that_is_none():
    fit(Lit(), LOADER, masks := LightningDropout(data=[None, (X, Y), None]))
    assert masks.history[0]["dropped"] > 0


def test_two_lightning_callbacks_keep_their_own_states_and_older_checkpoints_load(tmp_path):
    def callbacks():
        return [LightningDropout([name], sparsity=0.5) for name in ("net.0", "net.2")]

    saver, path = lightning.callbacks.ModelCheckpoint(tmp_path, "saved"), tmp_path / "saved.ckpt"
    fit(Lit(), LOADER, *(first := callbacks()), saver)
    fit(Lit(), LOADER, *(resumed := callbacks()), max_epochs=2, ckpt_path=path)
    assert [each.history[0] for each in resumed] == [each.history[0] for each in first]
    stored = torch.load(path)
    stored["callbacks"] = {"DeterministicDropout": stored["callbacks"][first[0].state_key]}
    torch.save(stored, path)
    fit(Lit(), LOADER, older := callbacks()[0], max_epochs=2, ckpt_path=path)
    assert len(older.history) == 2
