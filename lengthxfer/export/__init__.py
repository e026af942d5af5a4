"""Saved models for ONNX Runtime."""
