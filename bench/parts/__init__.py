"""The parts of the benchmark. Each has a function `measure`, and `ONLY=` picks among them."""
