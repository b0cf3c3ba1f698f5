"""The vectors that transformers gives. `benchmarks.agreement` runs this in an environment that has no tagrel.

python reference_model.py MODEL INPUT.npz OUTPUT.npz
"""

import sys

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer


def main(source, given, target):
    torch.set_grad_enabled(False)
    model, processor = AutoModel.from_pretrained(source).eval(), AutoImageProcessor.from_pretrained(source)
    with np.load(given) as file:
        images, texts = file["images"], file["texts"].tolist()
    pixels = (images / 255 - processor.image_mean) / processor.image_std
    pixels = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
    if not hasattr(model, "text_model"):
        tokens = model(pixels).last_hidden_state
        halves = [torch.nn.functional.normalize(half) for half in (tokens[:, 0], tokens[:, 1:].mean(dim=1))]
        np.savez(target, images=torch.hstack(halves).numpy())
        return
    print(f"logit scale {model.logit_scale.exp().item():.3f}, bias {model.logit_bias.item():.3f}")
    tokenizer = AutoTokenizer.from_pretrained(source)
    ids = tokenizer([text.lower() for text in texts], padding="max_length", max_length=64, truncation=True).input_ids
    pictured = model.vision_model(pixels, interpolate_pos_encoding=True).pooler_output
    np.savez(target, images=pictured.numpy(), texts=model.text_model(torch.tensor(ids)).pooler_output.numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
