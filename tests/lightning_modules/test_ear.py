from functools import cache
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional as F

from roadrisk.datamodules.video.batches import ScoringBatch, TrainingBatch
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.backbones import pretrained
from roadrisk.lightning_modules.ear.ccpm import PositionAwareAttention
from roadrisk.lightning_modules.ear.layers import CGFN, MHSA, dot_product_attention
from roadrisk.lightning_modules.ear.stems import PatchEmbedding
from tests import models

FRAMES = FrameSpec(size=64, rate=5, window_s=1)
VARIANTS = [
    {},
    {"fusion": False},
    {"cross_hypothesis": False},
    *({"t2i_layers": n} for n in (0, 1, 2, 4)),
    *({"single_enhanced": n} for n in (0, 1, 2, 4)),
    {"fusion": False, "t2i_layers": 0, "single_enhanced": 0},
    {"fusion": False, "shared_attention": True, "single_enhanced": 0, "cross_hypothesis": False},
    {"finetune_text": True},
    {"stem": "test_resnet", "pretrained": False},
    *(
        {"stem": stem, "pretrained": False, "freeze_stem": False}
        for stem in ("mobilenetv3_small_050", "test_vit", "test_mambaout")
    ),
]


def build(tiny_bert, gaze=True, **options):
    torch.manual_seed(0)
    module = models.build("ear", tiny_bert | options, FRAMES)
    module.adapt(text=True, gaze=gaze)
    return module


def pictures(count, seed=0):
    return torch.randint(0, 256, (count, 64, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))


def training_batch(frames, lengths, sentences):
    window = torch.repeat_interleave(torch.tensor(lengths))
    share, ones = 1 / torch.tensor(lengths)[window] / len(lengths), torch.ones(len(frames))
    return TrainingBatch(
        frames, frames[..., 0], (frames[:, 0, 0, 0] > 127).float(), ones, ones, share, window, lengths, sentences
    )


@torch.no_grad()
def risk(module, frames, sentence="a car"):
    return module.eval().score(ScoringBatch(frames, sentence, False, 0, [(0, len(frames))], []), maps=False).risks[0]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_every_trained_parameter_gets_a_gradient(tiny_bert, options):
    module = build(tiny_bert, **options).train()
    module.losses(training_batch(pictures(8), [5, 3], ["a car", ""]))["loss"].backward()
    idle = [name for name, p in module.named_parameters() if p.requires_grad and (p.grad is None or not p.grad.any())]
    assert idle == []


@pytest.mark.parametrize("finetune", [False, True])
def test_no_parameter_drops_out_of_the_graph_without_text_or_gaze(tiny_bert, finetune):
    module = build(tiny_bert, gaze=False, finetune_text=finetune).train()
    module.losses(training_batch(pictures(4), [4], [""]))["loss"].backward()
    assert [name for name, p in module.named_parameters() if p.requires_grad and p.grad is None] == []


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_a_score_sees_its_trailing_window_and_nothing_else(tiny_bert, options):
    module, frames = build(tiny_bert, **options), pictures(12)
    whole = risk(module, frames)
    other_future = risk(module, torch.cat([frames[:7], pictures(5, seed=1)]))
    torch.testing.assert_close(other_future[:7], whole[:7], atol=1e-6, rtol=0)
    assert (other_future[7:] - whole[7:]).abs().max() > 1e-6
    for end in (1, 3, 6, 12):
        torch.testing.assert_close(risk(module, frames[max(0, end - 5) : end])[-1], whole[end - 1], atol=1e-6, rtol=0)


@pytest.mark.parametrize("options", [{}, {"finetune_text": True}, VARIANTS[-3]], ids=str)
def test_batch_mates_change_nothing_even_in_training(tiny_bert, options):
    module, frames = build(tiny_bert, **options).train(), pictures(9)
    for part in module.modules():
        if isinstance(part, torch.nn.Dropout):
            part.eval()
    if module.network.sentences.bert:
        module.network.sentences.bert.eval()
    first, second = (training_batch(frames[:4], [4], ["a car"]), training_batch(frames[4:], [5], ["a truck at dusk"]))
    together = module.losses(training_batch(frames, [4, 5], ["a car", "a truck at dusk"]))
    for name, loss in together.items():
        torch.testing.assert_close(loss, (module.losses(first)[name] + module.losses(second)[name]) / 2)
    module.eval()
    mixed = module.encode(frames, ["a car", "a truck at dusk"], torch.tensor([0] * 4 + [1] * 5), None, maps=True)
    alone = module.encode(frames[:4], ["a car"], torch.tensor([0] * 4), None, maps=True)
    torch.testing.assert_close([x[:4] for x in mixed[:2]], list(alone[:2]), atol=1e-4, rtol=0)


def test_the_sentence_matters_and_frozen_bert_reads_it_once(tiny_bert, monkeypatch):
    module, calls = build(tiny_bert), []
    encoder = module.network.sentences
    states = encoder._states
    monkeypatch.setattr(encoder, "_states", lambda *arguments: calls.append(arguments[-1]) or states(*arguments))
    scores = [risk(module, pictures(70), sentence) for sentence in ("a car", "a truck", "a car", "")]
    assert calls == [["a car"], ["a truck"]]
    assert torch.equal(scores[0], scores[2]) and not torch.equal(scores[0], scores[1])
    assert not any("bert" in name for name in module.state_dict())


def test_the_merged_stem_equals_its_three_steps():
    stem, frames = PatchEmbedding(120), pictures(2)
    kernel = stem.patch.weight.view(768, 16, 16, 3).permute(0, 3, 1, 2)
    patches = F.conv2d(frames.permute(0, 3, 1, 2) / 127.5 - 1, kernel, stem.patch.bias, stride=16)
    expected = F.conv2d(F.avg_pool2d(patches, 2), stem.reduce.weight[..., None, None], stem.reduce.bias)
    torch.testing.assert_close(stem(frames), expected.flatten(2).transpose(1, 2))


def test_cgfn_equals_equations_8_to_14():
    layer, x = CGFN(16, grid=3), torch.randn(2, 9 + 4, 16)

    def convolve(pair, image):
        halves = zip((pair.small, pair.large), image.permute(0, 3, 1, 2).chunk(2, dim=1), strict=True)
        y = [F.gelu(F.conv2d(half, conv.weight, conv.bias, padding="same", groups=8)) for conv, half in halves]
        return torch.cat(y, dim=1).flatten(2).transpose(1, 2)

    hidden = F.gelu(layer.first(x))
    y = torch.cat(
        [convolve(layer.vision, hidden[:, :9].view(2, 3, 3, 16)), convolve(layer.text, hidden[:, None, 9:])], dim=1
    )
    torch.testing.assert_close(layer(x), layer.norm(x + layer.second(layer.pointwise(y))))


def test_attention_equals_torch():
    ours, theirs, x = MHSA(120), torch.nn.MultiheadAttention(120, 8, batch_first=True), torch.randn(2, 7, 120)
    theirs.in_proj_weight, theirs.in_proj_bias, theirs.out_proj = ours.qkv.weight, ours.qkv.bias, ours.out
    torch.testing.assert_close(ours(x), theirs(x, x, x)[0])
    q, k, v = torch.randn(3, 2, 8, 7, 15)
    half = dot_product_attention(q.bfloat16(), k.bfloat16(), v.bfloat16(), 0.25)
    torch.testing.assert_close(half.float(), dot_product_attention(q, k, v, 0.25), atol=0.03, rtol=0)


def test_position_aware_attention_equals_a_loop_over_heads():
    block, x = PositionAwareAttention(120, 6, dropout=0), torch.randn(2, 6, 120)
    placed = x + block.position
    key, value = block.key(placed), block.value(placed)
    heads = [(q @ key.transpose(1, 2) / 4).softmax(dim=-1) @ value for q in block.query(placed).chunk(8, dim=-1)]
    y = block.norms[0](placed + block.out(torch.cat(heads, dim=-1)))
    torch.testing.assert_close(block(x), block.norms[1](y + block.feed_forward(y)))


def test_without_a_network_the_hub_is_asked_once(monkeypatch, tiny_bert):
    asked = []

    def head(*arguments, **settings):
        asked.append(arguments)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.get_session", lambda: SimpleNamespace(head=head))
    monkeypatch.setattr(pretrained, "_hub_answers", cache(pretrained._hub_answers.__wrapped__))
    assert pretrained.only_from_disk(tiny_bert["text_model"]) and not asked
    assert pretrained.only_from_disk("a/b") and pretrained.only_from_disk("c/d") and len(asked) == 1
