"""The second machine: esplane's own dataplane, from the stage costs of the benchmark."""
