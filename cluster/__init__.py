"""A cluster with gVisor to develop and test on."""
