"""A module for our trainer, with both of the optional parts. `own_network.toml` names it."""

from torch import Tensor, nn

from turnover_env import OBSERVATION_SIZE, STATE_SIZE
from turnover_train import Minibatch


def mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())


class Net(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.body = mlp(OBSERVATION_SIZE, width)
        self.policy, self.value = nn.Linear(width, 52), nn.Linear(width, 1)
        self.guess = nn.Linear(width, 52)
        self.oracle = nn.Sequential(mlp(STATE_SIZE, width), nn.Linear(width, 1))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Unmasked logits (N, 52), and the observer's value (N, 1)."""
        hidden = self.body(observations)
        return self.policy(hidden), self.value(hidden)

    def critic(self, states: Tensor) -> Tensor:
        """Seat 0's value (N, 1), with every card in view."""
        return self.oracle(states)

    def extra_loss(self, batch: Minibatch) -> Tensor:
        """Guess the opponent's hand."""
        secret = batch.hidden_cards[:, 0].float()
        guess = self.guess(self.body(batch.observations))
        return nn.functional.binary_cross_entropy_with_logits(guess, secret)
