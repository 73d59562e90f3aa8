"""The passes that only the TorchScript exporter (`dynamo=False`) needs."""
