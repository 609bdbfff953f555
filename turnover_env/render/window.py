"""A window for `render_mode="human"`."""

import numpy as np
from matplotlib import pyplot


class Window:
    """Shows one picture after another, on whichever toolkit matplotlib finds."""

    def __init__(self, first: np.ndarray) -> None:
        height, width, _ = first.shape
        self._figure = pyplot.figure(figsize=(width / 100, height / 100), dpi=100)
        if manager := self._figure.canvas.manager:
            manager.set_window_title("Turnover Bridge")
        axes = self._figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        self._image = axes.imshow(first)

    def show(self, picture: np.ndarray, seconds: float) -> bool:
        """Show `picture` for `seconds`. Returns False without a screen or an open window."""
        canvas = self._figure.canvas
        if not (
            canvas.required_interactive_framework and pyplot.fignum_exists(self._figure.number)
        ):
            return False
        self._image.set_data(picture)
        self._figure.show()
        canvas.draw_idle()
        canvas.start_event_loop(seconds)
        return True

    def close(self) -> None:
        pyplot.close(self._figure)
