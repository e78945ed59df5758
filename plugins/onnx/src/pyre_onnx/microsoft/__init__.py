"""The rules for the domain com.microsoft, whose operators ONNX Runtime defines."""

from pyre_onnx.microsoft import attention, fused, qlinear, quantized, recurrent
