"""The local cluster behind `forestay dev`, the demo and the tests."""
