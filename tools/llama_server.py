"""Serves a very small chat model on this computer, to try the judges against a real server.

    pip install gguf huggingface_hub ml_dtypes safetensors     # in an environment of its own
    python tools/llama_server.py FOLDER [--port 8080] [--server PATH]

It needs `llama-server`, from llama.cpp. The first start downloads SmolLM2-135M-Instruct (Hugging
Face, Apache-2.0) into FOLDER and converts it. The model is far too small to be a good judge.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def interleaved(weights, heads):
    """llama.cpp rotates neighbouring dimensions, where the checkpoint rotates two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def convert(source: Path, target: Path) -> None:
    import gguf
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
    from safetensors.numpy import load_file

    config = json.loads((source / "config.json").read_text("utf-8"))
    tokenizer = json.loads((source / "tokenizer.json").read_text("utf-8"))
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(source / "model.safetensors").items():
        weights = weights.astype("float16" if weights.ndim > 1 else "float32")
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleaved(weights, heads if "q_proj" in name else shared_heads)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where the model is kept")
    parser.add_argument("--port", default="8080")
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--threads", default="1")
    options = parser.parse_args()
    if not shutil.which(options.server):
        parser.error(f"{options.server} was not found. Install llama.cpp, or give --server.")
    model = options.folder / "smollm2.gguf"
    if not model.exists():
        from huggingface_hub import snapshot_download

        source, draft = options.folder / "checkpoint", model.with_suffix(".part")
        snapshot_download(
            MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"], local_dir=source
        )
        convert(source, draft)
        draft.replace(model)
    print(f"model: smollm2, base_url: http://127.0.0.1:{options.port}/v1", flush=True)
    flags = {
        "--model": model,
        "--alias": "smollm2",
        "--host": "127.0.0.1",
        "--port": options.port,
        "--threads": options.threads,
        "--parallel": "1",
        "--ctx-size": "2048",
    }
    arguments = [part for flag in flags.items() for part in flag]
    return subprocess.call([options.server, "--metrics", *arguments])


if __name__ == "__main__":
    sys.exit(main())
