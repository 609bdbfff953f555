"""The interface of a training algorithm, the shipped algorithms, and the optimizers."""
