"""Exporting a policy: the ONNX, its contract and its provenance."""
