from pyre.testing import TargetConformance


class TestCortexM(TargetConformance):
    target = "cortex-m"
