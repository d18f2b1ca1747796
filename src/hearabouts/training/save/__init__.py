"""From fitted members to a model folder: ONNX graphs, reduced precisions, size limits and the card."""
