"""Records trunks.npz: python tests/reference/record_trunks.py, with torch, torchvision and transformers installed."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

sys.path.insert(0, str(Path(__file__).parents[1]))
from drawn_weights import drawn_images, drawn_tensor, thinned

PUBLISHED = {"resnet50": "timm/resnet50.a1_in1k", "dinov2_small": "facebook/dinov2-small"}


def build(trunk, state=None):
    if trunk == "dinov2_small":  # from_pretrained maps the published key names to the module's own
        config = transformers.Dinov2Config.from_pretrained(PUBLISHED[trunk])
        return transformers.Dinov2Model.from_pretrained(None, config=config, state_dict=state).eval()
    module = torchvision.models.get_model(trunk)
    if state:
        module.load_state_dict(state)
    return module.eval()


@torch.no_grad()
def outputs(trunk, module):
    images = torch.from_numpy(drawn_images(trunk))
    if trunk == "dinov2_small":
        states = module(images, output_hidden_states=True).hidden_states
        tokens = torch.stack([module.layernorm(states[layer]) for layer in (3, 6, 9, 12)])
        return {"patches": tokens[:, :, 1:], "summaries": tokens[:, :, 0]}
    seen, taps = {}, {}
    last = module.fc if trunk.startswith("resnet") else module.classifier[-1]
    last.register_forward_pre_hook(lambda _, inputs: seen.update(vector=inputs[0]))
    if trunk.startswith("resnet"):
        for name, blocks in (("stage3", module.layer3[-16:]), ("stage4", module.layer4)):
            taps[name] = []
            for block in blocks:
                block.register_forward_hook(lambda _, __, out, into=taps[name]: into.append(out.permute(0, 2, 3, 1)))
    module(images)
    return seen | {name: torch.stack(each) for name, each in taps.items()}


def main():
    arrays = {}
    for trunk in ("resnet18", "resnet50", "resnet152", "alexnet", "vgg19", "dinov2_small"):
        weights = (
            {"published": load_file(hf_hub_download(PUBLISHED[trunk], "model.safetensors"))}
            if trunk in PUBLISHED
            else {}
        )
        shapes = {
            name: list(each.shape) for name, each in (weights.get("published") or build(trunk).state_dict()).items()
        }
        arrays[f"{trunk}/shapes"] = np.array(json.dumps(shapes).encode())
        weights["drawn"] = {name: torch.as_tensor(drawn_tensor(name, shape)) for name, shape in shapes.items()}
        for kind, state in weights.items():
            module = build(trunk, state)
            arrays |= {f"{trunk}/{kind}/{name}": thinned(out.numpy()) for name, out in outputs(trunk, module).items()}
    np.savez_compressed(Path(__file__).with_name("trunks.npz"), **arrays)


if __name__ == "__main__":
    main()
