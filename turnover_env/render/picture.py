"""The table as an image. It needs no installed fonts and no image files."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from turnover_env.cards import RANKS, SUIT_NAMES, card_name
from turnover_env.engine.game import Game
from turnover_env.render.tableau import HIDDEN, Side, tableau
from turnover_env.render.text import heading
from turnover_env.view import View, decode_observation

WIDTH, HEIGHT = 832, 608  # multiples of 16, which video encoders require
_CARD_WIDTH, _CARD_HEIGHT = 58, 80
_SPACING = 66  # between the left edges of neighbouring cards
_PILE_OFFSET = 22  # how far a face-up card is shifted down from the card under it
_HEADING_WIDTH = 350
_ZOOM = 4  # cards are drawn large and scaled down, for smooth edges

_FELT = "#14583c"
_PAPER = "#fdfbf5"
_GREY_PAPER = "#b9c4d8"
_EDGE = "#0b2a1d"
_BACK = "#27457a"
_BACK_BORDER = "#8fa7d4"
_RED = "#c01c28"
_BLACK = "#16181d"
_GOLD = "#f5c542"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _draw_suit(draw: ImageDraw.ImageDraw, suit: str, x: float, y: float, radius: float) -> None:
    """Draw the symbol of the suit named `suit`, centred on (x, y)."""

    def polygon(xs: np.ndarray | list[float], ys: np.ndarray | list[float]) -> None:
        points = [(x + radius * dx, y + radius * dy) for dx, dy in zip(xs, ys, strict=True)]
        draw.polygon(points, _ink(suit))

    t = np.linspace(0, 2 * np.pi, 60)
    # The usual parametric curve of a heart. A spade is that heart upside down, on a stem.
    heart_x = 0.92 * np.sin(t) ** 3
    heart_y = (13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t) + 2.5) / 15
    if suit == "clubs":
        for centre_x, centre_y in (0, -0.52), (-0.52, 0.2), (0.52, 0.2), (0, 0):
            polygon(centre_x + 0.46 * np.cos(t), centre_y + 0.46 * np.sin(t))
    elif suit == "diamonds":
        polygon([0, 0.78, 0, -0.78], [-1, 0, 1, 0])
    elif suit == "hearts":
        polygon(heart_x, -heart_y)
    else:
        polygon(heart_x, 0.85 * heart_y - 0.2)
    if suit in ("clubs", "spades"):
        polygon([0, 0.3, -0.3], [0, 1.05, 1.05])  # the stem


def _ink(suit: str) -> str:
    return _RED if suit in ("diamonds", "hearts") else _BLACK


@cache
def _card_image(card: int, face_down: bool) -> Image.Image:
    """The image of a card, or of a card's back for HIDDEN. A known face-down card is grey."""
    width, height = _ZOOM * _CARD_WIDTH, _ZOOM * _CARD_HEIGHT
    image = Image.new("RGBA", (width, height))
    draw = ImageDraw.Draw(image)
    outline = 0, 0, width - 1, height - 1
    if card == HIDDEN:
        draw.rounded_rectangle(outline, radius=24, fill=_BACK, outline=_EDGE, width=4)
        border = 18, 18, width - 19, height - 19
        draw.rounded_rectangle(border, radius=14, outline=_BACK_BORDER, width=4)
    else:
        paper = _GREY_PAPER if face_down else _PAPER
        draw.rounded_rectangle(outline, radius=24, fill=paper, outline=_EDGE, width=4)
        suit = SUIT_NAMES[card // RANKS]
        rank = card_name(card)[0].replace("T", "10")
        draw.text((18, 2), rank, _ink(suit), _font(76), stroke_width=2)
        _draw_suit(draw, suit, width - 50, 48, radius=28)
        _draw_suit(draw, suit, width / 2, 0.62 * height, radius=70)
    return image.resize((_CARD_WIDTH, _CARD_HEIGHT), Image.Resampling.LANCZOS)


def _draw_card(image: Image.Image, card: int, x: int, y: int, *, face_down: bool = False) -> None:
    card_image = _card_image(card, face_down)
    image.paste(card_image, (x, y), mask=card_image)


def _centred(count: int) -> range:
    """The left edges of `count` cards side by side."""
    spacing = min(_SPACING, WIDTH // max(count, 1) - 1)
    start = (WIDTH - count * spacing + spacing - _CARD_WIDTH) // 2
    return range(start, start + count * spacing, spacing)


def _draw_side(image: Image.Image, side: Side, row_y: int, hand_y: int) -> None:
    for x, pile in zip(_centred(len(side.piles)), side.piles, strict=True):
        if pile.down is not None:
            _draw_card(image, pile.down, x, row_y, face_down=True)
        if pile.up is not None:
            _draw_card(image, pile.up, x, row_y + _PILE_OFFSET)
    # A large hand overlaps, and stays to the right of the player's heading.
    first = max(_centred(len(side.hand)).start, _HEADING_WIDTH)
    spacing = min(_SPACING, (WIDTH - first - _CARD_WIDTH - 8) // max(len(side.hand) - 1, 1))
    for index, card in enumerate(side.hand):
        _draw_card(image, card, first + index * spacing, hand_y)


def _draw_trick(image: Image.Image, view: View) -> None:
    """Draw the card led, or else the last trick. Each card lies nearer to its player."""
    if not view.plays:
        return
    if view.led is None:
        label, plays = "last trick", view.plays[-2:]
    else:
        label, plays = "led", view.plays[-1:]
    edges = _centred(2)
    for x, play in zip(edges, plays, strict=False):
        _draw_card(image, play.card, x, 280 if play.own else 248)
    ImageDraw.Draw(image).text((edges[0] - 16, HEIGHT // 2), label, _PAPER, _font(15), anchor="rm")


def render_picture(game: Game, seat: int, *, reveal: bool) -> np.ndarray:
    """The table from `seat`, which sits at the bottom, as RGB uint8 (HEIGHT, WIDTH, 3)."""
    image = Image.new("RGB", (WIDTH, HEIGHT), _FELT)
    sides = tableau(game.deck, game.position, game.options.setup, seat, reveal=reveal)
    _draw_side(image, sides[1 - seat], row_y=112, hand_y=18)
    _draw_side(image, sides[seat], row_y=394, hand_y=510)
    draw = ImageDraw.Draw(image)
    for player, y in (1 - seat, 58), (seat, 550):
        is_to_move = game.legal and game.position.mover == player
        ink = _GOLD if is_to_move else _PAPER
        draw.text((24, y), heading(game, player), ink, _font(15), anchor="lm")
    _draw_trick(image, decode_observation(game.observe(seat)))
    return np.array(image)
