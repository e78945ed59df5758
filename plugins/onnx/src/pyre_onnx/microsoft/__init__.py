"""The rules for the domain com.microsoft, whose operators ONNX Runtime defines."""
