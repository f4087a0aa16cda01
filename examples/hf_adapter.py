"""Train a Hugging Face model with a spherical token table, then save it as an ordinary model.

The model is a tiny GPT-2 built from a config, so nothing is downloaded. Needs the `hf` extra.
"""

import codecs
import contextlib
import io
import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from graphsym import log_additive_energy
from graphsym.models import make_plain, make_spherical

STEPS, CONTEXT = 80, 32

with contextlib.redirect_stdout(io.StringIO()):
    import this  # the Zen of Python, our corpus

characters, text = torch.tensor(list(codecs.decode(this.s, "rot13").encode())).unique(return_inverse=True)
windows = text.unfold(0, CONTEXT, 1)


def train(penalty_weight: float) -> tuple[GPT2LMHeadModel, float]:
    torch.manual_seed(0)
    config = GPT2Config(
        vocab_size=len(characters),
        n_positions=CONTEXT,
        n_embd=32,
        n_layer=1,
        n_head=2,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = GPT2LMHeadModel(config)

    penalty = make_spherical(model)  # before the optimiser: it adds the learned scale
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(STEPS):
        batch = windows[torch.randint(len(windows), (8,))]
        penalty.set_progress(step / STEPS)
        loss = model(batch, labels=batch).loss + penalty_weight * penalty()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    with torch.no_grad():
        loss = model.eval()(windows[::8], labels=windows[::8]).loss.item()
        energy = log_additive_energy(model.get_input_embeddings().weight).item()
    print(f"penalty weight {penalty_weight}: loss {loss:.2f}, log energy {energy:.1f}")
    assert loss < torch.tensor(len(characters)).log() - 0.5, "the model should beat guessing"
    return model, energy


_, energy_without = train(penalty_weight=0.0)
model, energy_with = train(penalty_weight=0.3)
assert energy_with < energy_without - 1, "the penalty should lower the energy"

logits = model(windows[:4]).logits
with tempfile.TemporaryDirectory() as folder:
    make_plain(model).save_pretrained(folder)
    reloaded = GPT2LMHeadModel.from_pretrained(folder)  # graphsym is not needed from here on
    torch.testing.assert_close(reloaded(windows[:4]).logits, logits)
    assert reloaded.lm_head.weight is reloaded.transformer.wte.weight
print("The saved model gives the same logits, and its weights are still tied.")
