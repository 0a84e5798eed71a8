"""Check each architecture of `transformers` that can be made tiny, and list the findings.

python benchmarks/architectures.py [MODEL_TYPE]...

Weights are random, so nothing is downloaded. A finding is not known to be true: read its line.
"""

import sys
import warnings
from functools import partial

import torch
import transformers
from pebble import ProcessPool
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

import nncompat

MOST_WEIGHTS, SECONDS = 3_000_000, 90
SETTINGS = {
    1: "encoder_layers decoder_layers num_decoder_layers pad_token_id",
    2: "num_hidden_layers num_layers n_layer n_layers num_key_value_heads num_experts_per_tok "
    "bos_token_id decoder_start_token_id",
    3: "eos_token_id",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts",
    8: "head_dim d_kv",
    16: "embed_dim moe_intermediate_size",
    32: "hidden_size d_model n_embd dim embedding_size",
    48: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim",
    64: "image_size max_position_embeddings",
    120: "vocab_size",
}
BY_STAGE = {"hidden_sizes": lambda i: 16 * (i + 1), "depths": lambda i: 1, "num_heads": lambda i: 2}


def tiny(kind):
    usual = transformers.AutoConfig.for_model(kind)
    given = usual.to_dict()
    sizes = {name: size for size, names in SETTINGS.items() for name in names.split()}
    changes = {name: size for name, size in sizes.items() if isinstance(given.get(name), int)}
    for name, size in BY_STAGE.items():
        if isinstance(stages := given.get(name), list | tuple) and isinstance(stages[0], int):
            changes[name] = list(map(size, range(len(stages))))
    return transformers.AutoModel.from_config(type(usual)(**changes))


def make(kind):
    model = tiny(kind)
    shapes = {"pixel_values": (2, 3, 64, 64), "input_values": (2, 4000)}
    if shape := shapes.get(model.main_input_name):
        return model, (), {model.main_input_name: torch.randn(shape)}
    mask = (torch.arange(12) < torch.tensor([[12], [9]])).long()
    inputs = {"input_ids": torch.randint(5, 100, (2, 12)), "attention_mask": mask}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.randint(5, 100, (2, 5))
    return model, (), inputs


def findings_of(kind):
    """None if the architecture stays large, or does not run in these sizes."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    try:
        with torch.device("meta"):
            if tiny(kind).num_parameters() > MOST_WEIGHTS:
                return None
        model, _, inputs = make(kind)
        for training in True, False:
            model.train(training)(**inputs)
    except Exception:
        return None
    results = nncompat.check(partial(make, kind), targets=["torch:cpu", "torch:cuda-sim"])
    return [f"{finding.where}: {finding.message[:200]}" for finding in results.findings]


def main(kinds):
    checked = {}
    with ProcessPool(max_tasks=25) as pool:
        futures = {kind: pool.schedule(findings_of, [kind], timeout=SECONDS) for kind in kinds}
        for kind, future in futures.items():
            if error := future.exception():
                print(f"{kind}: not checked ({error!r})")
            elif (findings := future.result()) is not None:
                checked[kind] = findings
                for finding in findings:
                    print(f"{kind}: {finding}", flush=True)
    clean = sum(not findings for findings in checked.values())
    print(f"transformers {transformers.__version__}: no finding on {clean} of {len(checked)}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(MODEL_MAPPING_NAMES))
