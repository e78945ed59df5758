"""ONNX models for Pyre."""
