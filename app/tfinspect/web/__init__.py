"""The dashboard: pages, the JSON API, access control and the managed TensorBoard."""
