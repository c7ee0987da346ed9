"""A node without a kubelet, so that the operator and the API server have the machine to themselves."""
