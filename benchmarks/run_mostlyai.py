"""Synthesise a coded parent and child with mostlyai-engine. Runs in that peer's own environment.

The peer is favoured wherever there is a choice. Its value protection is off, since tabtrust too is
told the codes, so it also learns the number of parents and the longest history for nothing. The
noise is the least that lasts for the epochs asked. The two models are composed by one Renyi
accountant, which leaves more for each than adding their epsilons would. Its choice of a checkpoint
by the loss on held-out people is not charged.
"""

import argparse
import ctypes
import json
import math
import os
import platform
import tempfile
from pathlib import Path

HOME = tempfile.TemporaryDirectory()
os.environ |= {
    "HF_HOME": HOME.name,
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
}

if platform.libc_ver()[0] == "glibc":
    # Keep freed memory. Otherwise most of the peer's time can go on page faults for its gradients.
    M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)

# Hugging Face's libraries read their variables when they are imported.
import pandas as pd  # noqa: E402
from mostlyai import engine  # noqa: E402
from mostlyai.engine._tabular import training  # noqa: E402
from opacus.accountants import RDPAccountant  # noqa: E402

DELTA = 1e-9
ORDERS = [*range(8, 64, 2), *range(64, 257, 16)]
MODELS, BATCHES = ("Small", "Medium", "Large"), (64, 128, 256, 512, 1024, 2048)

Phase = tuple[float, float, int]
"""As Opacus records training: the noise multiplier, the rate of sampling and the steps."""


def spent(*phases: Phase) -> float:
    accountant = RDPAccountant()
    accountant.history = [*phases]
    return accountant.get_epsilon(DELTA, alphas=ORDERS)


def quietest(people: int, batch: int, epochs: int, epsilon: float, *before: Phase) -> Phase:
    """The training with the least noise that, with those before it, stays within epsilon."""
    rate, steps = 1 / math.ceil(people / batch), epochs * (people // batch)
    low, high = 0.5, 200.0
    while high > 1.002 * low:
        middle = math.sqrt(low * high)
        enough = spent(*before, (middle, rate, steps)) <= epsilon
        low, high = (low, middle) if enough else (middle, high)
    return high, rate, steps


def train(name: str, model: str, batch: int, epochs: int, noise: float, **tables: object) -> Path:
    workspace = Path(HOME.name, name)
    engine.split(**tables, trn_val_split=options.training_share, workspace_dir=workspace)
    engine.analyze(value_protection=False, workspace_dir=workspace)
    engine.encode(workspace_dir=workspace)
    engine.train(
        model=f"MOSTLY_AI/{model}",
        # It stops at the first step beyond this number.
        max_epochs=epochs - 1e-6,
        batch_size=min(batch, options.at_once),
        gradient_accumulation_steps=max(1, batch // options.at_once),
        max_sequence_window=options.window,
        enable_flexible_generation=False,
        differential_privacy={
            "max_epsilon": None,
            "delta": DELTA,
            "noise_multiplier": noise,
            "max_grad_norm": options.clip,
        },
        workspace_dir=workspace,
    )
    progress = pd.read_csv(next(workspace.rglob("progress-messages.csv")))
    print(progress.to_string(index=False), flush=True)
    return workspace


def generate(workspace: Path, **given: object) -> pd.DataFrame:
    engine.generate(**given, rare_category_replacement_method="sample", workspace_dir=workspace)
    return pd.read_parquet(workspace / "SyntheticData")


def as_labels(table: pd.DataFrame) -> pd.DataFrame:
    """The peer takes text as categories, and a row's place in the table as its step."""
    table = table.drop(columns="step", errors="ignore")
    return table.astype({name: str for name in table if name != "id"})


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("real", type=Path, help="a folder with parent.parquet and child.parquet")
parser.add_argument("output", type=Path, help="a folder for the same two")
parser.add_argument("--epsilon", type=float, required=True)
parser.add_argument("--real-parents", action="store_true", help="spend it all on the children")
parser.add_argument("--parent-epsilon", type=float, default=0.35, help="as a share of epsilon")
parser.add_argument("--parent-model", choices=MODELS, default="Medium")
parser.add_argument("--parent-batch", type=int, choices=BATCHES, default=256)
parser.add_argument("--parent-epochs", type=int, default=12)
parser.add_argument("--model", choices=MODELS, default="Small")
parser.add_argument("--batch", type=int, choices=BATCHES, default=512)
parser.add_argument("--epochs", type=int, default=24)
parser.add_argument("--clip", type=float, default=0.0002, help="the peer's max_grad_norm")
parser.add_argument("--at-once", type=int, default=128, help="people in memory at a time")
parser.add_argument("--window", type=int, default=100, help="the peer's max_sequence_window")
parser.add_argument("--training-share", type=float, default=0.95)
parser.add_argument("--haste", type=float, default=4, help="multiplies the peer's learning rate")
options = parser.parse_args()

# The peer has no setting for this, and its own rate needs hundreds of epochs under noise.
usual_rate = training._learn_rate_heuristic
training._learn_rate_heuristic = lambda batch: options.haste * usual_rate(batch)

parent, child = (
    as_labels(pd.read_parquet(options.real / f"{name}.parquet")) for name in ("parent", "child")
)
people, phases, drawn = round(options.training_share * len(parent)), [], parent
if not options.real_parents:
    share = options.parent_epsilon * options.epsilon
    length = options.parent_batch, options.parent_epochs
    phases.append(quietest(people, *length, share))
    columns = parent.drop(columns="id")
    flat = train("parent", options.parent_model, *length, phases[0][0], tgt_data=columns)
    drawn = generate(flat, sample_size=len(parent)).assign(id=range(len(parent)))

phases.append(quietest(people, options.batch, options.epochs, options.epsilon, *phases))
sequential = train(
    *("child", options.model, options.batch, options.epochs, phases[-1][0]),
    tgt_data=child,
    ctx_data=parent,
    tgt_context_key="id",
    ctx_primary_key="id",
)
children = generate(sequential, ctx_data=drawn).astype(int)

options.output.mkdir(parents=True, exist_ok=True)
drawn.astype(int).to_parquet(options.output / "parent.parquet")
children.assign(step=children.groupby("id").cumcount()).to_parquet(options.output / "child.parquet")
settings = {name: value for name, value in vars(options).items() if not isinstance(value, Path)}
print(json.dumps({"settings": settings, "spent": spent(*phases), "delta": DELTA, "phases": phases}))
