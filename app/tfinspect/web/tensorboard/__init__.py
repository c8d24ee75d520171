"""The managed TensorBoard: a child process on a loopback port, and the proxy in front of it."""
