from importlib.util import find_spec

# The step `pytorch` of .ci/run installs PyTorch and runs these. The other tests show that Pyre does without it.
collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]
