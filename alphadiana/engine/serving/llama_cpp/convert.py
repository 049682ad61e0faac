"""Converts a SmolLM2-Instruct safetensors folder to a Q8_0 GGUF file, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from alphadiana.errors import SetupError

Tensor = NDArray[np.float32]


def bf16_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    blob = np.memmap(path, dtype=np.uint8, mode="r")
    body = 8 + int.from_bytes(blob[:8].tobytes(), "little")
    index = json.loads(blob[8:body].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if entry["dtype"] != "BF16":
            raise SetupError(f"{path}, {name}: expected BF16, found {entry['dtype']}")
        begin, end = entry["data_offsets"]
        high_bits = blob[body + begin : body + end].view(np.uint16).astype(np.uint32)
        yield name, (high_bits << 16).view(np.float32).reshape(entry["shape"])


def interleave_rotary_rows(matrix: Tensor, head_size: int) -> Tensor:
    """Reorder rows for llama.cpp, which pairs neighbours, not row i with i + head_size/2."""
    rows = np.arange(len(matrix))
    offset = rows % head_size
    return matrix[rows - offset + offset // 2 + (offset % 2) * (head_size // 2)]


def convert(folder: Path, model: str, target: Path) -> None:
    config, tokenizer, chat = (
        json.loads((folder / f"{stem}.json").read_text(encoding="utf-8"))
        for stem in ("config", "tokenizer", "tokenizer_config")
    )
    head_size = config["hidden_size"] // config["num_attention_heads"]
    out = gguf.GGUFWriter(target, "llama")
    out.add_name(model)
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_dimension_count(head_size)
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocab = tokenizer["model"]["vocab"]
    tokens = sorted(vocab, key=vocab.get)
    special = {t["content"] for t in tokenizer["added_tokens"] if t["special"]}
    kinds = gguf.TokenType
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    merges = tokenizer["model"]["merges"]
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, array in bf16_tensors(folder / "model.safetensors"):
        if ".q_proj." in name or ".k_proj." in name:
            array = interleave_rotary_rows(array, head_size)
        gguf_name = names.get_name(name, try_suffixes=[".weight"])
        if gguf_name is None:
            raise SetupError(f"{model} has a tensor that llama.cpp does not know: {name}")
        if array.ndim == 1:
            out.add_tensor(gguf_name, array)
        else:
            out.add_tensor(gguf_name, gguf.quantize(array, q8), raw_dtype=q8)

    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
