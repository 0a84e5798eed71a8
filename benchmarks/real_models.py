"""Correct models, on which any finding is a false alarm. Needs `transformers` and its downloads.

nncompat check benchmarks/real_models.py:layers benchmarks/real_models.py:pretrained
"""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence


def _causal(length):
    return torch.ones(length, length, dtype=torch.bool).triu(1)


def _padding():
    return torch.arange(5) >= torch.tensor([[5], [3], [4]])


def _recurrent(cls, **options):
    return lambda: (cls(4, 6, **options), (torch.randn(5, 3, 4),))


def _encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return (
        nn.TransformerEncoder(layer, 2),
        (torch.randn(3, 5, 8),),
        {"src_key_padding_mask": _padding()},
    )


def _transformer():
    inputs = torch.randn(5, 3, 8), torch.randn(4, 3, 8)
    masks = {"tgt_mask": _causal(4), "src_key_padding_mask": _padding()}
    return nn.Transformer(8, 2, 2, 2, 16), inputs, masks


def _attention():
    x = torch.randn(5, 3, 8)
    return nn.MultiheadAttention(8, 2, dropout=0.1), (x, x, x)


def _with_state():
    return nn.LSTM(4, 6, 2), (torch.randn(5, 3, 4), (torch.randn(2, 3, 6), torch.randn(2, 3, 6)))


layers = {
    "transformer": _transformer,
    "encoder": _encoder,
    "decoder-layer": lambda: (
        nn.TransformerDecoderLayer(8, 2, 16, norm_first=True),
        (torch.randn(4, 3, 8), torch.randn(5, 3, 8)),
    ),
    "attention": _attention,
    "attention-with-a-mask-a-head": lambda: (
        nn.MultiheadAttention(8, 2, batch_first=True),
        (torch.randn(3, 5, 8),) * 3,
        {"attn_mask": torch.randn(6, 5, 5)},
    ),
    "unbatched-attention": lambda: (nn.TransformerEncoderLayer(8, 2, 16), (torch.randn(5, 8),)),
    "rnn": _recurrent(nn.RNN, nonlinearity="relu"),
    "gru": _recurrent(nn.GRU, batch_first=True, bidirectional=True),
    "lstm": _recurrent(nn.LSTM, num_layers=2, dropout=0.3),
    "projected-lstm": _recurrent(nn.LSTM, proj_size=3),
    "lstm-with-state": _with_state,
    "unbatched-gru": lambda: (nn.GRU(4, 6), (torch.randn(5, 4),)),
    "packed-lstm": lambda: (
        nn.LSTM(4, 6),
        (pack_padded_sequence(torch.randn(5, 3, 4), [5, 3, 2]),),
    ),
    "lstm-cell": lambda: (nn.LSTMCell(4, 6), (torch.randn(3, 4),)),
    "gru-cell": lambda: (nn.GRUCell(4, 6), (torch.randn(3, 4), torch.randn(3, 6))),
}


def _load(auto_class, name):
    import transformers

    return getattr(transformers, auto_class).from_pretrained(name)


def _text(length=12):
    mask = (torch.arange(length) < torch.tensor([[length], [length - 3]])).long()
    return {"input_ids": torch.randint(1000, 9000, (2, length)), "attention_mask": mask}


def _distilbert(length=12):
    return _load("AutoModel", "distilbert/distilbert-base-uncased"), (), _text(length)


def _resnet18(batch=2, pixels=64):
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return ResNetForImageClassification(config), (torch.randn(batch, 3, pixels, pixels),)


pretrained = {
    "distilgpt2": lambda: (_load("AutoModelForCausalLM", "distilbert/distilgpt2"), (), _text()),
    "distilbert": _distilbert,
    "distilbert-long-input": lambda: _distilbert(128),
    "t5-small": lambda: (
        _load("AutoModelForSeq2SeqLM", "google-t5/t5-small"),
        (),
        {**_text(), "labels": torch.randint(1000, 9000, (2, 6))},
    ),
    "resnet-18": _resnet18,
    "resnet-18-large-input": lambda: _resnet18(8, 224),
}
