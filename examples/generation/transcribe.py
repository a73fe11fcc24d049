"""Converts Whisper's encoder and whole greedy decoding to one ONNX file, and transcribes speech with it."""

from __future__ import annotations

from typing import Any

import soundfile
from generation import argument_parser, convert_and_compare, keep_to_one_core
from scipy.signal import resample_poly
from transformers import FlaxWhisperForConditionalGeneration, WhisperProcessor


def main() -> None:
    parser = argument_parser(__doc__, "openai/whisper-tiny")
    parser.add_argument("audio", help="a WAV, FLAC or Ogg file, of which the first 30 seconds count")
    parser.add_argument("--language", default="en")
    arguments = parser.parse_args()
    keep_to_one_core()

    processor = WhisperProcessor.from_pretrained(arguments.model)
    model = FlaxWhisperForConditionalGeneration.from_pretrained(arguments.model)

    def generate(input_features: Any, params: Any) -> Any:
        return model.generate(
            input_features,
            params=params,
            max_new_tokens=arguments.tokens,
            language=f"<|{arguments.language}|>",
            task="transcribe",
        ).sequences

    channels, rate = soundfile.read(arguments.audio, always_2d=True)
    model_rate = processor.feature_extractor.sampling_rate
    samples = resample_poly(channels.mean(axis=1), model_rate, rate)
    features = processor(samples, sampling_rate=model_rate, return_tensors="np").input_features
    tokens = convert_and_compare(generate, model.params, {"input_features": features}, arguments)
    print(processor.decode(tokens[0], skip_special_tokens=True))


if __name__ == "__main__":
    main()
