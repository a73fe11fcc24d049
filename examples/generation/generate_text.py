"""Converts a language model's whole greedy generation to one ONNX file, and continues a prompt with it."""

from __future__ import annotations

from typing import Any

import numpy as np
from generation import argument_parser, convert_and_compare, keep_to_one_core
from transformers import AutoTokenizer, FlaxAutoModelForCausalLM


def main() -> None:
    parser = argument_parser(__doc__, "distilbert/distilgpt2")
    parser.add_argument("prompt")
    parser.add_argument("--prompt-tokens", type=int, default=16, help="the length that prompts are padded or cut to")
    arguments = parser.parse_args()
    keep_to_one_core()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left", truncation_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = FlaxAutoModelForCausalLM.from_pretrained(arguments.model)

    def generate(input_ids: Any, attention_mask: Any, params: Any) -> Any:
        return model.generate(
            input_ids,
            attention_mask=attention_mask,
            params=params,
            max_new_tokens=arguments.tokens,
            pad_token_id=tokenizer.pad_token_id,
        ).sequences

    prompt = tokenizer([arguments.prompt], padding="max_length", truncation=True, max_length=arguments.prompt_tokens)
    inputs = {name: np.array(prompt[name], np.int32) for name in ("input_ids", "attention_mask")}
    tokens = convert_and_compare(generate, model.params, inputs, arguments)
    print(tokenizer.decode(tokens[0], skip_special_tokens=True))


if __name__ == "__main__":
    main()
