"""Run a timm or open_clip model on batches of pixels, as fast as the hardware allows."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor

from data_prep.features.fused_resnet import FusedResNet, can_fuse
from data_prep.runtime.device import has_fast_bf16
from data_prep.runtime.errors import InputError, unknown

CPU_BATCH = 8  # few enough for the activations to stay in the cache
DEVICE_BATCH = 128


def pretrained_config(name: str) -> timm.models.PretrainedCfg:
    try:
        config = timm.models.get_pretrained_cfg(name.removeprefix("timm/"))
    except RuntimeError:
        config = None
    if config is None:
        raise unknown("timm model", name, timm.list_pretrained())
    return config


def input_side(name: str) -> int:
    return pretrained_config(name).input_size[-1]


def create_model(name: str, side: int | None, pretrained: bool) -> Any:
    """The model without its classifier. Weights that are in the hub's cache need no network."""
    config, options = pretrained_config(name), dict[str, Any]()
    if side and config.fixed_input_size:
        options["img_size"] = side
    cached = config.hf_hub_id and try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
    overlay = {"file": cached, "custom_load": False} if isinstance(cached, str) else None
    try:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)  # so that untrained weights, too, give the same features each time
            name = name.removeprefix("timm/")
            return timm.create_model(
                name, pretrained, pretrained_cfg_overlay=overlay, num_classes=0, **options
            )
    except (OSError, RuntimeError) as error:
        raise _no_weights(name, error) from None


def create_clip(name: str) -> Any:
    """Both towers. Weights that are in the hub's cache need no network."""
    import open_clip

    architecture, tag = _architecture_and_tag(name)
    if tag and not (config := open_clip.get_pretrained_cfg(architecture, tag)):
        raise unknown("open_clip model", name, ["/".join(pair) for pair in open_clip.list_pretrained()])
    options = dict[str, Any]()
    if tag:
        repository = config.get("hf_hub", "").rstrip("/")
        cached = repository and try_to_load_from_cache(repository, "open_clip_model.safetensors")
        options["pretrained"] = cached if cached and isinstance(cached, str) else tag
        options["force_preprocess_cfg"] = {key: config[key] for key in ("mean", "std")}
    try:
        with torch.random.fork_rng([]):
            return open_clip.create_model(architecture, require_pretrained=True, **options).eval()
    except (OSError, RuntimeError, ValueError) as error:
        raise _no_weights(name, error) from None


def _architecture_and_tag(name: str) -> tuple[str, str]:
    architecture, _, tag = (name, "", "") if ":" in name else name.partition("/")
    return architecture, tag


def _no_weights(name: str, error: Exception) -> InputError:
    return InputError(
        f"The weights of {name} could not be loaded ({str(error).splitlines()[0]}). Connect to "
        "huggingface.co once, or bring your own features with dataset.features=FILE."
    )


def normalise(pixels: Tensor, name: str) -> Tensor:
    """N × H × W × 3 bytes to the N × 3 × H × W floats that a timm model expects, channels last."""
    config = pretrained_config(name)
    return _standardised(pixels, config.mean, config.std)


def _standardised(pixels: Tensor, means: Sequence[float], deviations: Sequence[float]) -> Tensor:
    mean, deviation = (255 * torch.tensor(values, device=pixels.device) for values in (means, deviations))
    return pixels.float().sub_(mean).div_(deviation).permute(0, 3, 1, 2)


@torch.no_grad()
def _in_batches(embed: Callable[[Tensor], Tensor], pixels: np.ndarray, device: torch.device) -> np.ndarray:
    batches = torch.from_numpy(pixels).to(device).split(CPU_BATCH if device.type == "cpu" else DEVICE_BATCH)
    return torch.cat([embed(batch).float() for batch in batches]).cpu().numpy()


class ClipNetwork:
    def __init__(self, name: str, device: torch.device) -> None:
        self.device = device
        self.input_type = torch.bfloat16 if has_fast_bf16(device) else torch.float32
        self.model = create_clip(name).visual.to(device, self.input_type)
        self.side = int(np.min(self.model.image_size))

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        return _in_batches(self._features, pixels, self.device)

    def _features(self, pixels: Tensor) -> Tensor:
        config = self.model.preprocess_cfg
        return self.model(_standardised(pixels, config["mean"], config["std"]).to(self.input_type))


class ClipTextNetwork:
    """On the CPU, since it only ever sees a few short texts."""

    def __init__(self, name: str) -> None:
        import open_clip

        self.model = create_clip(name)
        del self.model.visual
        self.tokenizer = open_clip.get_tokenizer(_architecture_and_tag(name)[0])
        self.ignores_padding = (
            isinstance(self.model, open_clip.CLIP)
            and self.model.attn_mask is not None
            and self.model.text_pool_type == "argmax"
        )

    @torch.no_grad()
    def embed(self, texts: list[str]) -> np.ndarray:
        model, tokens = self.model, self.tokenizer(texts)
        if self.ignores_padding:  # which is most of the work
            length = int(tokens.argmax(dim=1).max()) + 1  # the token that ends a text has the highest number
            model, tokens = copy(model), tokens[:, :length]  # other threads have other lengths
            vars(model)["positional_embedding"] = model.positional_embedding[:length]
            vars(model)["attn_mask"] = model.attn_mask[:length, :length]
        return model.encode_text(tokens, normalize=True).numpy()


class Network:
    def __init__(
        self, name: str, side: int | None, blocks: list[int] | None, pretrained: bool, device: torch.device
    ) -> None:
        self.name, self.blocks, self.device = name, blocks, device
        self.input_type = torch.bfloat16 if has_fast_bf16(self.device) else torch.float32
        model = create_model(name, side, pretrained).eval()
        if blocks and not (
            isinstance(model, timm.models.VisionTransformer) and max(blocks) < len(model.blocks)
        ):
            raise InputError(f"backbone.blocks={blocks} are not blocks of {name}. Use a ViT with that many.")
        self.model: Any
        on_fast_cpu = device.type == "cpu" and self.input_type == torch.bfloat16
        if on_fast_cpu and pretrained_config(name).architecture == "resnet50" and can_fuse():
            self.model, self.input_type = FusedResNet(model), torch.float32
        else:
            self.model = model.to(self.device, self.input_type, memory_format=torch.channels_last)

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        return _in_batches(self._features, pixels, self.device)

    def _features(self, pixels: Tensor) -> Tensor:
        images = normalise(pixels, self.name).to(self.input_type)
        if not self.blocks:
            return self.model(images)
        outputs = self.model.forward_intermediates(
            images,
            self.blocks,
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return torch.cat(
            [part for patches, prefix in outputs for part in (prefix[:, 0], patches.mean(1))], dim=1
        )
