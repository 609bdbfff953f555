"""The ways in which a run with good input can end early."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, and its state was saved."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(signal_number, step)
        self.signal_number = signal_number
        self.step = step


class DivergedError(ArithmeticError):
    """A loss or a gradient was not finite."""
