"""Bytes to model, one module a format. No protobuf object leaves this package."""
