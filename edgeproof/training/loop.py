"""The training loop. An epoch's randomness comes from the seed and its number, so a resume is exact.

With `minutes`, the schedule follows the clock wherever that is further along than the count of steps.
"""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import get_ema_multi_avg_fn

from edgeproof.errors import StageError
from edgeproof.models.networks import load_into, read_facts, save_tensors
from edgeproof.study.recipe import Recipe
from edgeproof.training.augment import mix
from edgeproof.training.feeds import DRAWING_POWERS, Feed, in_order, shuffled
from edgeproof.training.head import offsets_for_rare_classes, top1_and_mean_recall
from edgeproof.training.norms import is_frozen, measure_norms, norm_layers
from edgeproof.training.optimize import follow_schedule
from edgeproof.training.pasting import Paster

NORM_BATCH, NORM_BATCHES = 64, 8
VALIDATION_SHARE = 0.02  # of the time of a training by the clock, apart from its last validation


class Epoch(BaseModel):
    epoch: int  # from 1
    lr: float  # the mean over its steps
    train_loss: float
    val_loss: float | None
    val_top1: float | None
    seconds: float
    val_score: float | None = None  # the mean recall where classes are balanced, and otherwise top-1

    def describe(self) -> str:
        score = "" if self.val_top1 is None else f", validation top-1 {self.val_top1:.1%}"
        return f"Epoch {self.epoch}: loss {self.train_loss:.3f}{score}."


class History(BaseModel):
    epochs: list[Epoch] = []
    scaler: dict[str, Any] = {}
    keeps_last: bool = False
    allowed_seconds: float | None = None  # for all epochs together
    ran_out: bool = False
    n_images: int = 0  # trained on, counting repeats
    validation_seconds: list[float] = []

    @property
    def seconds(self) -> float:
        return sum(epoch.seconds for epoch in self.epochs)

    @property
    def best(self) -> Epoch:
        """By the validation score, then by its loss. With no validation images, the last."""
        if self.keeps_last or self.epochs[-1].val_score is None:
            return self.epochs[-1]
        return max(self.epochs, key=lambda epoch: (epoch.val_score, -(epoch.val_loss or 0)))


def adjusted_loss(
    logits: torch.Tensor, targets: torch.Tensor, offsets: torch.Tensor, smoothing: float
) -> torch.Tensor:
    """Cross-entropy with each class's `offsets` added, and labels smoothed towards the classes' shares.

    Smoothed evenly, every image would be a little of a very rare class. With the offsets taken away again,
    that little could be enough to make it the answer.
    """
    logs = (logits + offsets).log_softmax(1)
    smoothed = -(logs * offsets.softmax(0)).sum(1).mean()
    return (1 - smoothing) * functional.cross_entropy(logs, targets) + smoothing * smoothed


@dataclass
class Loop:
    """Trains `model` in place. After `finish`, it holds the best epoch's weights."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    recipe: Recipe
    train: Feed
    val: Feed
    unaugmented: Feed | None  # the training images, where `train` changes them
    n_classes: int
    seed: int
    lr: float
    dtype: torch.dtype
    teacher: nn.Module | None
    progress: Callable[[float, str], None]
    log: Callable[[str], None]
    allowed_seconds: float | None
    last_layer: nn.Linear | None = None  # where its outputs are the logits
    paster: Paster | None = None

    def __post_init__(self) -> None:
        # A schedule that ends with the clock ends at its best, and an earlier epoch could lead only by luck.
        keeps_last = bool(self.recipe.minutes and not self.recipe.early_stopping)
        self.history = History(keeps_last=keeps_last, allowed_seconds=self.allowed_seconds)
        self.val_logits: torch.Tensor | None = None  # after `finish`, those of the weights that were kept
        self._device = next(self.model.parameters()).device
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=self.dtype == torch.float16)
        self._scored = copy.deepcopy(self.model) if self.recipe.ema else self.model
        # Batch norm keeps its statistics where the backbone is frozen, and where INT8's ranges rest on them.
        self._train_mode = not (self.recipe.freeze_backbone or self.recipe.quantization_aware)
        changing = {name for name, parameter in self.model.named_parameters() if parameter.requires_grad}
        self._changing = [name for name in self.model.state_dict() if self._train_mode or name in changing]
        self._best: dict[str, torch.Tensor] = {}
        self._pieces = 1  # into which a batch is cut, to fit in the GPU's memory
        self._offsets = torch.zeros(self.n_classes, device=self._device)
        if self.recipe.balance_classes == "auto":
            # The loss adds the imbalance that is left in the batches, so the network need not learn it
            # (Menon et al., "Long-tail learning via logit adjustment", 2021).
            sizes = np.log(np.bincount(self.train.labels, minlength=self.n_classes).clip(1))
            self._offsets += torch.tensor((1 - DRAWING_POWERS["auto"]) * (sizes - sizes.max())).to(
                self._offsets
            )

    @property
    def done(self) -> bool:
        n_epochs, patience = len(self.history.epochs), self.recipe.early_stopping
        if n_epochs and patience and n_epochs - self.history.best.epoch >= patience:
            return True
        return n_epochs == self.recipe.epochs or self.history.ran_out

    def run_epoch(self) -> Epoch:
        number, started = len(self.history.epochs) + 1, time.monotonic()
        rng = np.random.default_rng([self.seed, number, self.recipe.quantization_aware])
        cuda = [self._device] if self._device.type == "cuda" else []
        # cuDNN's flags switch TF32 on unless told otherwise, and then float32 would not be float32.
        cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
        with torch.random.fork_rng(devices=cuda), cudnn:
            torch.manual_seed(int(rng.integers(2**63)))
            train_loss, lr = self._train(number, rng, started)
            val_loss = val_top1 = val_score = None
            if self._should_validate(number):
                val_loss, val_top1, val_score = self._validate(self._scored)
        if not math.isfinite(train_loss + (val_loss or 0)):
            raise StageError(
                f"Epoch {number} diverged: the loss is not a number. Set `lr` below {self.lr:g}."
            )
        epoch = Epoch(
            epoch=number,
            lr=lr,
            train_loss=train_loss,
            val_loss=val_loss,
            val_top1=val_top1,
            val_score=val_score,
            seconds=time.monotonic() - started,
        )
        self.history.epochs.append(epoch)
        if self.history.best is epoch:
            self._best = {name: tensor.clone() for name, tensor in self._state(self._scored).items()}
        return epoch

    def finish(self) -> float | None:
        """Settle the weights to keep. Returns their top-1 on the validation images."""
        top1, head = self._take_best_epoch(), self.last_layer
        if self.val_logits is None or head is None or head.bias is None:
            return top1
        labels = torch.from_numpy(self.val.labels)
        sizes = torch.from_numpy(np.bincount(self.train.labels, minlength=self.n_classes))
        offsets = offsets_for_rare_classes(self.val_logits, labels, sizes)
        head.bias.data += offsets.to(head.bias)
        self.val_logits = self.val_logits + offsets
        return top1_and_mean_recall(self.val_logits, labels)[0]

    def _take_best_epoch(self) -> float | None:
        """With its norms measured again, if validation gains. Returns its top-1 there."""
        load_into(self.model, self._best)
        best = self.history.best
        if best is not self.history.epochs[-1] or self.val_logits is None:
            self._validate(self.model)
        kept_logits = self.val_logits
        if self.unaugmented and best.val_loss and self._train_mode and norm_layers(self.model):
            recipe = self.recipe.model_copy(update={"batch_size": self._norm_batch, "epoch_images": None})
            draws = shuffled(self.unaugmented.labels, recipe, np.random.default_rng(self.seed))[:NORM_BATCHES]
            with self._autocast():
                measure_norms(self.model, (inputs for inputs, _ in self.unaugmented.batches(draws)))
            loss, top1, _ = self._validate(self.model)
            if loss is not None and loss < best.val_loss:
                return top1
            load_into(self.model, self._best)
            self.val_logits = kept_logits
        return best.val_top1

    @property
    def _norm_batch(self) -> int:
        """Twice a training batch needs less memory, as long as no gradient is kept."""
        return min(NORM_BATCH, 2 * max(self.recipe.batch_size // self._pieces, 12))

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self._device.type, self.dtype, enabled=self.dtype != torch.float32)

    def _should_validate(self, number: int) -> bool:
        history = self.history
        if not history.keeps_last or history.ran_out or number == self.recipe.epochs:
            return True
        spent = history.validation_seconds
        return number > 1 and sum(spent) + max(spent, default=0) <= VALIDATION_SHARE * history.seconds

    def _train(self, number: int, rng: np.random.Generator, started: float) -> tuple[float, float]:
        self.model.train(self._train_mode)
        for layer in filter(is_frozen, norm_layers(self.model)):
            layer.eval()
        history, draws = self.history, shuffled(self.train.labels, self.recipe, rng)
        if self.paster:
            self.paster.forget()  # as a resumed training would have
        n_steps, earlier = self.recipe.epochs * len(draws), history.seconds

        def by_the_clock() -> float:
            return (earlier + time.monotonic() - started) / (history.allowed_seconds or math.inf)

        total = torch.zeros((), device=self._device)  # read once, at the end: a read would stall a GPU
        factors = []
        for step, (inputs, labels) in enumerate(self.train.batches(draws), (number - 1) * len(draws)):
            scheduled = min(max(step, int(n_steps * by_the_clock())), n_steps - 1)
            factors.append(follow_schedule(self.optimizer, self.recipe, scheduled, len(draws)))
            total += self._backward(*mix(inputs, labels, self.recipe.augmentation, self.n_classes))
            self._scaler.step(self.optimizer)
            self._scaler.update()
            self.optimizer.zero_grad()
            if self.recipe.ema:
                self._average(step)
            history.n_images += len(labels)
            of_how_many = "" if history.allowed_seconds else f" of {self.recipe.epochs}"
            self.progress((scheduled + 1) / n_steps, f"epoch {number}{of_how_many}")
            if by_the_clock() >= 1:
                history.ran_out = True
                break
        return total.item() / len(factors), self.lr * sum(factors) / len(factors)

    def _backward(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Sum up the batch's gradients, in as many pieces as the GPU's memory calls for. Returns its loss."""
        while True:
            n_pieces = min(self._pieces, len(inputs) // 2)
            try:
                pieces = zip(inputs.tensor_split(n_pieces), targets.tensor_split(n_pieces), strict=True)
                return torch.stack([self._backward_piece(*piece, len(inputs)) for piece in pieces]).sum()
            except torch.cuda.OutOfMemoryError:
                if n_pieces == len(inputs) // 2:
                    raise StageError(
                        "The GPU ran out of memory, even for two images at a time. Lower `image_size`, choose"
                        " a smaller model, or stop the other programs that `nvidia-smi` lists."
                    ) from None
            self.optimizer.zero_grad()
            torch.cuda.empty_cache()
            self._pieces *= 2
            self.log(
                f"The GPU ran out of memory, so each batch now goes through it in {self._pieces} pieces."
                f" To avoid that, set `batch_size: {max(self.recipe.batch_size // self._pieces, 2)}`."
            )

    def _backward_piece(self, inputs: torch.Tensor, targets: torch.Tensor, batch_size: int) -> torch.Tensor:
        loss = self._loss(inputs, targets) * (len(inputs) / batch_size)
        self._scaler.scale(loss).backward()
        return loss.detach()

    def _loss(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        def logits_of(model: nn.Module) -> torch.Tensor:
            with self._autocast():
                logits: torch.Tensor = model(inputs)
            return logits.float()

        if self.paster:
            inputs, targets = self.paster.paste(inputs, targets)
        logits = logits_of(self.model)
        if self.paster:
            self.paster.learn(logits.detach() + self._offsets)
        loss = adjusted_loss(logits, targets, self._offsets, self.recipe.label_smoothing)
        if self.teacher is None or self.recipe.distillation is None:
            return loss
        weight, temperature = self.recipe.distillation.weight, self.recipe.distillation.temperature
        with torch.no_grad():
            taught = (logits_of(self.teacher) / temperature).softmax(1)
        gap = functional.kl_div((logits / temperature).log_softmax(1), taught, reduction="batchmean")
        # The square keeps the teacher's share of the gradient the same at any temperature.
        return (1 - weight) * loss + weight * temperature**2 * gap

    @torch.no_grad()
    def _average(self, step: int) -> None:
        # The decay grows to its setting, or a short training would end near its starting weights.
        decay = min(self.recipe.ema, (1 + step) / (10 + step))
        averages, weights = (
            [tensor for tensor in self._state(model).values() if tensor.is_floating_point()]
            for model in (self._scored, self.model)
        )
        get_ema_multi_avg_fn(decay)(averages, weights, step)

    @torch.no_grad()
    def _validate(self, model: nn.Module) -> tuple[float, float, float] | tuple[None, None, None]:
        """The loss, top-1 and score. In float32, as the exported graph will run."""
        labels, started = torch.from_numpy(self.val.labels), time.monotonic()
        if not len(labels):
            return None, None, None
        model.eval()
        draws = in_order(len(labels), max(self.recipe.batch_size // self._pieces, 1))
        logits = self.val_logits = torch.cat([model(inputs) for inputs, _ in self.val.batches(draws)]).cpu()
        self.history.validation_seconds.append(time.monotonic() - started)
        top1, mean_recall = top1_and_mean_recall(logits, labels)
        score = mean_recall if self.recipe.balance_classes else top1
        return functional.cross_entropy(logits, labels).item(), top1, score

    def _state(self, module: nn.Module) -> dict[str, torch.Tensor]:
        state = module.state_dict()
        return {name: state[name] for name in self._changing}

    def save(self, path: Path) -> None:
        """Only what training changes: a frozen backbone is built again from its own file."""
        parts = {"model": self._state(self.model)}
        if self.recipe.ema:
            parts["average"] = self._state(self._scored)
        if self.history.best is not self.history.epochs[-1]:
            parts["best"] = self._best
        for name, parameter in self.model.named_parameters():
            parts[f"optimizer {name}"] = self.optimizer.state.get(parameter, {})
        tensors = {
            f"{part}/{name}": tensor for part, state in parts.items() for name, tensor in state.items()
        }
        save_tensors(path, tensors, self.history.model_copy(update={"scaler": self._scaler.state_dict()}))

    def resume(self, path: Path) -> None:
        self.history = History.model_validate_json(read_facts(path) or "")
        parts: dict[str, dict[str, torch.Tensor]] = {}
        for key, tensor in load_file(path).items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor.to(self._device, copy=True)
        load_into(self.model, parts["model"])
        load_into(self._scored, parts.get("average", {}))
        self._best = parts.get("best") or parts.get("average") or parts["model"]
        for name, parameter in self.model.named_parameters():
            for key, tensor in parts.get(f"optimizer {name}", {}).items():
                # The fused optimizer needs its state laid out in memory as the parameter is.
                self.optimizer.state[parameter][key] = (
                    tensor if key == "step" else torch.empty_like(parameter).copy_(tensor)
                )
        if self.history.scaler:
            self._scaler.load_state_dict(self.history.scaler)
