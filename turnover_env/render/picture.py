"""The table as an image. It needs no installed fonts and no image files."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from turnover_env.cards import RANKS, card_name
from turnover_env.engine.game import Game
from turnover_env.render.tableau import HIDDEN, Side, tableau
from turnover_env.render.text import heading
from turnover_env.view import decode_observation

WIDTH, HEIGHT = 832, 608  # multiples of 16, which video encoders require
_CARD, _SPACING, _PILE_OFFSET = (58, 80), 66, 22
_FELT, _PAPER, _BACK, _GOLD = "#14583c", "#fdfbf5", "#27457a", "#f5c542"
_HEADING_WIDTH = 350
_ZOOM = 4  # cards are drawn large and scaled down, for smooth edges


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _pip(draw: ImageDraw.ImageDraw, suit: int, x: float, y: float, r: float, ink: str) -> None:
    """A suit's symbol, centred on (x, y), about `2 * r` across."""

    def polygon(xs: np.ndarray | list[float], ys: np.ndarray | list[float]) -> None:
        draw.polygon([(x + r * a, y + r * b) for a, b in zip(xs, ys, strict=True)], ink)

    t = np.linspace(0, 2 * np.pi, 60)
    heart = (13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t) + 2.5) / 15
    if suit == 0:
        for a, b in ((0, -0.52), (-0.52, 0.2), (0.52, 0.2), (0, 0)):
            polygon(a + 0.46 * np.cos(t), b + 0.46 * np.sin(t))
    elif suit == 1:
        polygon([0, 0.78, 0, -0.78], [-1, 0, 1, 0])
    else:
        polygon(0.92 * np.sin(t) ** 3, -heart if suit == 2 else 0.85 * heart - 0.2)
    if suit in (0, 3):
        polygon([0, 0.3, -0.3], [0, 1.05, 1.05])


@cache
def _sprite(card: int, face_down: bool) -> Image.Image:
    """A card. One that is `face_down` but known is greyed."""
    width, height = (_ZOOM * length for length in _CARD)
    draw = ImageDraw.Draw(image := Image.new("RGBA", (width, height)))
    paper = _BACK if card == HIDDEN else "#b9c4d8" if face_down else _PAPER
    draw.rounded_rectangle((0, 0, width - 1, height - 1), 24, paper, "#0b2a1d", 4)
    if card == HIDDEN:
        draw.rounded_rectangle((18, 18, width - 19, height - 19), 14, None, "#8fa7d4", 4)
    else:
        suit = card // RANKS
        ink = "#c01c28" if suit in (1, 2) else "#16181d"
        draw.text((18, 2), card_name(card)[0].replace("T", "10"), ink, _font(76), stroke_width=2)
        _pip(draw, suit, width - 50, 48, 28, ink)
        _pip(draw, suit, width / 2, 0.62 * height, 70, ink)
    return image.resize(_CARD, Image.Resampling.LANCZOS)


def _put(image: Image.Image, card: int, x: int, y: int, *, face_down: bool = False) -> None:
    sprite = _sprite(card, face_down)
    image.paste(sprite, (x, y), sprite)


def _centred(count: int) -> range:
    """The left edges of `count` cards side by side."""
    spacing = min(_SPACING, WIDTH // max(count, 1) - 1)
    start = (WIDTH - count * spacing + spacing - _CARD[0]) // 2
    return range(start, start + count * spacing, spacing)


def _draw_side(image: Image.Image, side: Side, row_y: int, hand_y: int) -> None:
    for x, pile in zip(_centred(len(side.piles)), side.piles, strict=True):
        if pile.down is not None:
            _put(image, pile.down, x, row_y, face_down=True)
        if pile.up is not None:
            _put(image, pile.up, x, row_y + _PILE_OFFSET)
    # A large hand overlaps, and stays to the right of the player's heading.
    first = max(_centred(len(side.hand)).start, _HEADING_WIDTH)
    spacing = min(_SPACING, (WIDTH - first - _CARD[0] - 8) // max(len(side.hand) - 1, 1))
    for index, card in enumerate(side.hand):
        _put(image, card, first + index * spacing, hand_y)


def render_picture(game: Game, seat: int, *, reveal: bool) -> np.ndarray:
    """The table from `seat`, which sits at the bottom, as RGB uint8 (HEIGHT, WIDTH, 3)."""
    draw = ImageDraw.Draw(image := Image.new("RGB", (WIDTH, HEIGHT), _FELT))
    sides = tableau(game.deck, game.position, game.options.size, seat, reveal=reveal)
    _draw_side(image, sides[1 - seat], 112, 18)
    _draw_side(image, sides[seat], 394, 510)
    for who, y in ((1 - seat, 58), (seat, 550)):
        ink = _GOLD if game.legal and game.position.mover == who else _PAPER
        draw.text((24, y), heading(game, who), ink, _font(15), "lm")
    view = decode_observation(game.observe(seat))
    trick = view.plays[-1:] if view.led is not None else view.plays[-2:]
    for x, play in zip(_centred(2), trick, strict=False):
        _put(image, play.card, x, 280 if play.own else 248)
    if trick:
        label = "led" if view.led is not None else "last trick"
        draw.text((_centred(2)[0] - 16, HEIGHT // 2), label, _PAPER, _font(15), "rm")
    return np.array(image)
