import copy
import gc
import io
import os

import lightning.pytorch as lightning
import numpy as np
import pytest
import torch
import torch.distributed as dist
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.utils.data import DataLoader, TensorDataset

from crf.dropout.lightning import DeterministicDropout as LightningDropout
from crf.dropout.torch import DeterministicDropout, MaskedLinear

from ..helpers import FIXTURES

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RECIPES = pytest.mark.parametrize(
    "settings",
    [
        {},
        {"recipe": "paper", "forest": {"n_estimators": 5}},
        {"recipe": "paper", "forest": {"n_estimators": 5}, "layers": ["0", "2"], "rescale": True},
    ],
    ids=["tuned", "paper", "rescaled"],
)
X = torch.randn(192, 10, generator=torch.Generator().manual_seed(0)).to(DEVICE)
Y = (X[:, 0] + X[:, 1] > -0.7).long() + (X[:, 0] + X[:, 1] > 0.7)


def network():
    torch.manual_seed(0)
    layers = (
        nn.Linear(10, 16),
        nn.ReLU(inplace=True),
        nn.Linear(16, 12),
        nn.ReLU(),
        nn.Linear(12, 3),
    )
    return nn.Sequential(*layers).to(DEVICE)


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def train(model, masks, optimizer, epochs=1):
    for _ in range(epochs):
        masks.update(X, Y)
        for x, y in zip(X.split(32), Y.split(32), strict=True):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()


def assert_masked_gradients(model, masks):
    for name, mask in masks.masks.items():
        gradient = model.get_submodule(name).weight.grad.transpose(0, 1).cpu()
        assert 0 < mask.mean() < 1
        assert not gradient[~mask].any() and gradient[mask].any()


def same_weights(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


def captured(model, layer, x=X, **settings):
    seen = []

    def record(inputs, outputs, y):
        seen.extend([inputs, outputs])
        return np.ones((inputs.shape[1], outputs.shape[1]))

    DeterministicDropout(model, [layer], importance=record, **settings).update(x, Y)
    return seen


def assert_close(array, tensor):
    assert_allclose(array, tensor.detach().cpu().numpy(), atol=1e-4)


@RECIPES
def test_training(settings):
    model = network()
    optimizer = sgd(model)  # made first: it must keep working
    masks = DeterministicDropout(model, random_state=0, **settings)
    assert all(mask.all() for mask in masks.masks.values())
    train(model, masks, optimizer, epochs=8)
    assert_masked_gradients(model, masks)
    plain = network()
    plain.load_state_dict(model.state_dict())
    assert torch.equal(model.eval()(X), plain(X))
    assert (plain(X).argmax(dim=1) == Y).float().mean() > 0.6  # the largest class is 0.4


def test_default_layers_masks_and_history():
    assert list(DeterministicDropout(network()).masks) == ["0"]
    masks = DeterministicDropout(
        network(), recipe="paper", forest={"n_estimators": 5}, random_state=0
    )
    masks.update(X, Y)
    first = masks.masks
    masks.update(X.cpu().numpy().astype(float), F.one_hot(Y))
    assert {name: mask.shape for name, mask in first.items()} == {"2": (16, 12), "4": (12, 3)}
    last = masks.masks["4"]
    assert len(masks.history) == 4
    assert masks.history[-1] == {
        "update": 1,
        "layer": "4",
        "dropped": np.mean(~last),
        "changed": np.mean(last != first["4"]),
        "inputs_kept": last.any(axis=1).sum(),
        "reason": "Eq. 12-13 scored the connections",
        "n_rows": 192,
        "loss_with_all": None,
        "loss_without_others": None,
    }


@pytest.mark.parametrize(("pruned", "rescale"), [(False, False), (True, False), (False, True)])
def test_prune_and_rescale(pruned, rescale):
    model, weight = network(), network()[0].weight
    masks = DeterministicDropout(model, model[0], prune=pruned, rescale=rescale, random_state=0)
    masks.update(X, Y)
    keep = torch.tensor(masks.masks["0"].T, device=DEVICE).float()
    assert torch.equal(model[0].weight, weight * keep if pruned else weight)
    expected = F.linear(X, weight * keep / (keep.mean() if rescale else 1), model[0].bias)
    assert torch.allclose(model[0](X), expected, atol=1e-5)


@RECIPES
def test_a_resumed_run_equals_an_unbroken_one(settings):
    def start(seed):
        model = network()
        return model, DeterministicDropout(model, random_state=seed, **settings), sgd(model)

    unbroken, broken, resumed = start(0), start(0), start(None)
    train(*unbroken, epochs=4)
    train(*broken, epochs=2)
    file = io.BytesIO()
    torch.save([part.state_dict() for part in broken], file)
    file.seek(0)
    for part, state in zip(resumed, torch.load(file, weights_only=True), strict=True):
        part.load_state_dict(state)
    assert torch.equal(resumed[0](X), broken[0](X))
    train(*resumed, epochs=2)
    assert same_weights(resumed[0], unbroken[0])
    assert resumed[1].history == unbroken[1].history


def test_stored_states():
    state = torch.load(FIXTURES / "torch-1.pt", weights_only=True)
    masks = DeterministicDropout(nn.Sequential(nn.Linear(6, 2)))
    masks.load_state_dict(state)
    assert_array_equal(masks.masks["0"], state["masks"]["0"])
    assert masks.history[0]["dropped"] == np.mean(~masks.masks["0"]) > 0
    with pytest.raises(ValueError, match="newer release"):
        masks.load_state_dict(state | {"format_version": 2})
    with pytest.raises(ValueError, match="but the layers are"):
        DeterministicDropout(network()).load_state_dict(state)


def test_hooks_copies_and_removal():
    model, calls = network(), []
    handle = model[0].register_forward_hook(lambda *_: calls.append(1))
    masks = DeterministicDropout(model, prune=False)
    masks.update(X, Y)
    calls.clear()
    output = model(X)
    assert calls == [1]
    handle.remove()
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for twin in copy.deepcopy(model), torch.load(file, weights_only=False):
        assert torch.equal(twin(X), output)
    masks.remove()
    assert type(model[0]) is nn.Linear and not list(model.buffers())
    assert torch.equal(model(X), network()(X)) and not torch.equal(model(X), output)
    with pytest.raises(RuntimeError, match="removed"):
        masks.update(X, Y)


def test_masked_linear_can_be_used_directly():
    model = nn.Sequential(MaskedLinear(10, 3)).to(DEVICE)
    masks = DeterministicDropout(model, random_state=0)
    train(model, masks, sgd(model))
    assert_masked_gradients(model, masks)


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_convolutions_mask_pairs_of_channels(n_axes):
    torch.manual_seed(0)
    convolution = getattr(nn, f"Conv{n_axes}d")(10, 4, 3, padding=1, padding_mode="circular")
    model = nn.Sequential(convolution, nn.ReLU(), nn.Flatten(), nn.Linear(4 * 3**n_axes, 3)).to(
        DEVICE
    )
    x = X.reshape(192, 10, *[1] * n_axes) + torch.randn(192, 10, *[3] * n_axes, device=DEVICE)
    inputs, outputs = captured(model, "0", x)
    assert_close(inputs, x.flatten(2).mean(dim=2))
    assert_close(outputs, model[:2](x).flatten(2).mean(dim=2))
    masks = DeterministicDropout(model, "0", random_state=0)
    masks.update(x, Y)
    F.cross_entropy(model(x), Y).backward()
    assert masks.masks["0"].shape == (10, 4)
    assert_masked_gradients(model, masks)


class Custom(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.fc, self.norm, self.act, self.body = (
            nn.Linear(10, 10),
            nn.BatchNorm1d(10),
            nn.Tanh(),
            body,
        )
        self.norm.running_mean += 1
        self.to(DEVICE)

    def forward(self, x, scale=1):
        return self.body(self, x * scale)


BODIES = {
    "functional": lambda m, x: F.gelu(m.fc(x)),
    "method, in place": lambda m, x: m.fc(x).relu_(),
    "after batch norm": lambda m, x: m.act(m.norm(m.fc(input=x))),
    "residual": lambda m, x: torch.relu(x + m.fc(x)),
    "logits": lambda m, x: m.fc(x),
}


@pytest.mark.parametrize("body", BODIES)
def test_outputs_are_taken_after_the_activation(body):
    model = Custom(BODIES[body])
    output = model.eval()(X)
    assert_close(captured(model, "fc")[1], output.softmax(dim=1) if body == "logits" else output)


def test_later_in_place_changes_do_not_reach_what_was_captured():
    model = Custom(lambda m, x: (m.fc(x).relu_().add_(5), x.zero_()))
    inputs, outputs = captured(model, "fc")
    assert_close(inputs, X)
    assert_close(outputs, model.fc(X).relu())


@pytest.mark.parametrize("activation", ["act", lambda h: torch.tanh(2 * h)])
def test_an_activation_can_be_named(activation):
    model = Custom(lambda m, x: m.act(x) + m.act(2 * m.fc(x)))
    assert_close(
        captured(model, "fc", activations={"fc": activation})[1], torch.tanh(2 * model.fc(X))
    )


def test_several_inputs_and_sequences():
    model, twos = Custom(BODIES["logits"]), torch.full((192, 1), 2.0)
    for x in (X, twos), {"scale": twos, "x": X}:
        assert_close(captured(model, "fc", x)[0], 2 * X)
    assert_close(captured(model, "fc", torch.stack([X, 3 * X], dim=1))[0], 2 * X)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda m, x: m.fc(m.fc(x)), "called 2 times"),
        (lambda m, x: x, "never called"),
        (lambda m, x: m.fc(x.repeat(2, 1)), "must be the batch"),
        (lambda m, x: m.fc(x / 0), "Non-finite"),
    ],
)
def test_a_layer_that_cannot_be_read_is_named(body, cause):
    with pytest.raises(ValueError, match=f"Layer 'fc'.*{cause}"):
        captured(Custom(body), "fc")


class OwnLinear(nn.Linear):
    pass


UNSUPPORTED = {
    "only Linear": lambda: nn.Embedding(3, 4),
    "subclass": lambda: OwnLinear(3, 4),
    "lazy": lambda: nn.LazyLinear(4),
    "meta": lambda: nn.Linear(3, 4, device="meta"),
    "parametrized": lambda: parametrizations.weight_norm(nn.Linear(3, 4)),
    "pruned": lambda: prune.identity(nn.Linear(3, 4), "weight"),
    "grouped": lambda: nn.Conv2d(4, 4, 1, groups=2),
    "attention": lambda: nn.MultiheadAttention(4, 1),
}


@pytest.mark.parametrize("reason", UNSUPPORTED)
def test_an_unsupported_layer_is_refused_by_name(reason):
    model = nn.ModuleDict({"good": nn.Linear(2, 3), "odd": UNSUPPORTED[reason]()})
    with pytest.raises(ValueError, match=f"Layer 'odd.*{reason}"):
        DeterministicDropout(model, ["good", "odd.out_proj" if reason == "attention" else "odd"])
    assert type(model["good"]) is nn.Linear


def test_defaults_pass_over_an_unsupported_layer_with_a_warning():
    model = nn.Sequential(nn.Linear(10, 8), nn.TransformerEncoderLayer(8, 2, 6, batch_first=True))
    with pytest.warns(UserWarning, match="out_proj"):
        masks = DeterministicDropout(model.to(DEVICE), recipe="paper", forest={"n_estimators": 2})
    masks.update(torch.stack([X, X], dim=1), Y)
    assert list(masks.masks) == ["1.linear1", "1.linear2"]


@pytest.mark.parametrize("own_generator", [False, True])
def test_an_update_disturbs_nothing(own_generator):
    model = nn.Sequential(nn.BatchNorm1d(10), network(), nn.BatchNorm1d(3)).to(DEVICE)
    model[2].eval()
    generator = torch.Generator().manual_seed(0) if own_generator else None
    loader = DataLoader(TensorDataset(X, Y), 32, shuffle=True, generator=generator)
    masks = DeterministicDropout(model, prune=False, max_rows=100)
    before, state = copy.deepcopy(model), (generator or torch.default_generator).get_state()
    for _ in range(2):  # the layer's inputs are learnt, so the first update reads none
        masks.update(loader)
    assert not masks.masks["1.0"].all()
    assert same_weights(model, before)
    assert (model[0].training, model[2].training) == (True, False)
    assert torch.equal((generator or torch.default_generator).get_state(), state)


def test_an_update_leaves_persistent_workers_their_epoch():
    data = TensorDataset(X.cpu(), Y.cpu())
    loader = DataLoader(
        data, 32, num_workers=1, persistent_workers=True, multiprocessing_context="spawn"
    )
    epoch = iter(loader)
    DeterministicDropout(network()).update(loader)
    assert len(list(epoch)) == 6


def test_a_failed_update_changes_nothing():
    model = network()
    masks = DeterministicDropout(model, ["0", "4"], random_state=0)
    masks.update(X, Y)
    model[4].bias.data[0] = torch.inf
    before, old = copy.deepcopy(model), masks.masks
    for y, cause in (
        (Y, "Layer '4': Non-finite"),
        (X[:, :2], "several targets"),
        (Y[1:], "y has 191"),
    ):
        with pytest.raises(ValueError, match=cause):
            masks.update(X.flip(1), y)
    assert same_weights(model, before) and model.training and not model[0]._forward_hooks
    assert_array_equal(masks.masks["0"], old["0"])
    assert (len(masks.history), masks.state_dict()["step"]) == (2, 1)


def test_a_kappa_that_drops_everything_is_refused():
    with pytest.raises(ValueError, match="drop every connection"):
        DeterministicDropout(network(), kappa=-9).update(X, Y)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_models_see_each_new_mask(backend):
    torch.compiler.reset()
    model = network()
    compiled = torch.compile(model, backend=backend)
    compiled(X[:32])  # hooks added after this would be ignored
    masks = DeterministicDropout(compiled, ["0", "2"], sparsity=0.5, random_state=0)
    optimizer = sgd(model)
    train(compiled, masks, optimizer)
    with torch.compiler.set_stance("fail_on_recompile"):
        train(compiled, masks, optimizer, epochs=2)
    assert masks.history[-1]["changed"] > 0
    assert_masked_gradients(model, masks)


@pytest.mark.parametrize("how", ["autocast", "bfloat16 weights", "inference mode"])
def test_mixed_precision_and_inference_mode(how):
    dtype = torch.bfloat16 if "weights" in how else torch.float32
    model = network().to(dtype)
    masks = DeterministicDropout(model, ["0", "2"], sparsity=0.5, random_state=0)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=how == "autocast"):
        with torch.inference_mode(how == "inference mode"):
            masks.update(X, Y)
        loss = F.cross_entropy(model(X.to(dtype)), Y)
    loss.backward()
    assert_masked_gradients(model, masks)


def distributed_run(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    train_one_rank(rank, folder)
    # If the wrapped model outlives the group, PyTorch ends gloo's threads while it holds the GIL,
    # which they may be waiting for.
    gc.collect()
    dist.barrier()
    dist.destroy_process_group()


def train_one_rank(rank, folder):
    model = network().cpu()
    wrapped = nn.parallel.DistributedDataParallel(model)
    masks, optimizer = (
        DeterministicDropout(wrapped, ["0", "2"], sparsity=0.5, random_state=rank),
        sgd(model),
    )
    x, y = X[rank::2].cpu(), Y[rank::2].cpu()
    for _ in range(4):  # so that the next update chooses again
        masks.update(x, y)
        optimizer.zero_grad()
        F.cross_entropy(wrapped(x), y).backward()
        optimizer.step()
    assert_masked_gradients(model, masks)
    with pytest.raises((ValueError, RuntimeError), match="Non-finite"):
        masks.update(x / 0, y)
    torch.save([model[0].mask, *model.parameters()], folder / f"{rank}.pt")


def test_two_processes_share_masks_and_failures(tmp_path):
    torch.multiprocessing.spawn(distributed_run, (tmp_path,), nprocs=2)
    assert all(map(torch.equal, *(torch.load(tmp_path / f"{rank}.pt") for rank in range(2))))


class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = network()

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch):
        return F.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return sgd(self)


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_lightning_trains_and_resumes(tmp_path, precision):
    def fit(epochs, seed, **options):
        module, callback = Lit(), LightningDropout(random_state=seed)
        trainer = lightning.Trainer(
            max_epochs=epochs,
            callbacks=[callback],
            precision=precision,
            devices=1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, DataLoader(TensorDataset(X, Y), 32), **options)
        trainer.save_checkpoint(tmp_path / f"{epochs}.ckpt")
        return module, callback

    unbroken, callback = fit(4, 0)
    assert_masked_gradients(unbroken, callback)
    fit(2, 0)
    resumed, resumed_callback = fit(4, None, ckpt_path=tmp_path / "2.ckpt")
    assert same_weights(resumed, unbroken)
    assert resumed_callback.history == callback.history
    assert [entry["update"] for entry in callback.history] == [0, 1, 2, 3]
