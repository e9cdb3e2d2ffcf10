"""Eleven architectures that people deploy, in plain PyTorch. Their weights are drawn from a seed."""

import torch

from . import classifiers, detection, generators

IMAGE = [(3, 224, 224)]
# What makes each, and its inputs' shapes without the batch.
MODELS = {
    "resnet50": (classifiers.resnet50, IMAGE),
    "densenet121": (classifiers.densenet121, IMAGE),
    "shufflenet_v2": (classifiers.shufflenet_v2, IMAGE),
    "mobilenet_v2": (classifiers.mobilenet_v2, IMAGE),
    "mobilenet_v3": (classifiers.mobilenet_v3, IMAGE),
    "efficientnet_b0": (classifiers.efficientnet_b0, IMAGE),
    "convnext_tiny": (classifiers.convnext_tiny, IMAGE),
    "detector": (detection.Detector, [(3, 640, 640)]),
    "upscaler": (generators.upscaler, [(3, 128, 128)]),
    "unet": (generators.UNet, [(3, 64, 64), ()]),
    "vae_decoder": (generators.vae_decoder, [(4, 64, 64)]),
}


def drawn(name, batch):
    """The model in eval mode, and its inputs."""
    torch.manual_seed(0)
    make, shapes = MODELS[name]
    return make().eval(), tuple(torch.randn(batch, *shape) for shape in shapes)
