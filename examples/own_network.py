"""A custom network for `turnover train`, with both optional methods: `critic` and `extra_loss`.

turnover train examples/own_network.toml
"""

from torch import Tensor, nn

from turnover_env import OBSERVATION_SIZE, STATE_SIZE
from turnover_train import Minibatch


def mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())


class Net(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.body = mlp(OBSERVATION_SIZE, width)
        self.policy = nn.Linear(width, 52)
        self.value = nn.Linear(width, 1)
        self.guess = nn.Linear(width, 52)  # the logits that the opponent holds each card
        self.oracle = nn.Sequential(mlp(STATE_SIZE, width), nn.Linear(width, 1))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Unmasked logits (N, 52), and the observer's value (N, 1)."""
        hidden = self.body(observations)
        return self.policy(hidden), self.value(hidden)

    def critic(self, states: Tensor) -> Tensor:
        """Seat 0's value (N, 1), with every card in view."""
        return self.oracle(states)

    def extra_loss(self, batch: Minibatch) -> Tensor:
        """The loss of a prediction of the opponent's hand."""
        opponents_hand = batch.hidden_cards[:, 0].float()
        logits = self.guess(self.body(batch.observations))
        return nn.functional.binary_cross_entropy_with_logits(logits, opponents_hand)
