"""A whole model as one ONNX file, from `waveform` to `scores`."""
