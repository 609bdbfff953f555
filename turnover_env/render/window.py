"""A window for `render_mode="human"`. It is a module of its own, since pyplot loads slowly."""

import numpy as np
from matplotlib import pyplot

_DPI = 100


class Window:
    """Shows one picture after another, on whichever toolkit matplotlib finds."""

    def __init__(self, first: np.ndarray) -> None:
        height, width, _ = first.shape
        self._figure = pyplot.figure(figsize=(width / _DPI, height / _DPI), dpi=_DPI)
        if manager := self._figure.canvas.manager:
            manager.set_window_title("Turnover Bridge")
        axes = self._figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        self._image = axes.imshow(first)

    def show(self, picture: np.ndarray, seconds: float) -> bool:
        """Show `picture` for `seconds`. Returns False without a screen or an open window."""
        canvas = self._figure.canvas
        has_screen = canvas.required_interactive_framework is not None
        if not has_screen or not pyplot.fignum_exists(self._figure.number):
            return False
        self._image.set_data(picture)
        self._figure.show()
        canvas.draw_idle()
        canvas.start_event_loop(seconds)
        return True

    def close(self) -> None:
        pyplot.close(self._figure)
