"""The interface of a training algorithm, PPO, and the optimizers."""
