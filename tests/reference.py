"""A second, deliberately plain Turnover Bridge. It shares no code with the engine."""

SPADES = 3


def suit(card):
    return card // 13


def rank(card):
    return card % 13


class Round:
    """One round. A pile is a dict of its `up` and `down` cards, each None once it is gone."""

    def __init__(self, deck, dealer, piles=12, follow="playable", trump="spades"):
        self.dealer = dealer
        self.deck = deck
        self.follow = follow
        self.trump = trump
        self.length = len(deck) // 2
        self.enough = next(n for n in range(99) if n > self.length - n)  # tricks that win
        self.piles, self.hands = {}, {}
        for first, seat in enumerate([1 - dealer, dealer]):
            cards = deck[first::2]
            self.piles[seat] = [{"down": cards[i], "up": cards[piles + i]} for i in range(piles)]
            self.hands[seat] = list(cards[2 * piles :])
        self.mover = 1 - dealer
        self.led = None
        self.tricks = [0, 0]
        self.voids = [set(), set()]
        self.plays = []

    def row(self, seat):
        return sorted(pile["up"] for pile in self.piles[seat] if pile["up"] is not None)

    def face_down(self, seat):
        return sorted(pile["down"] for pile in self.piles[seat] if pile["down"] is not None)

    def legal(self):
        playable = sorted(self.row(self.mover) + self.hands[self.mover])
        if self.led is None:
            return playable
        must_follow = sorted(self.hands[self.mover]) if self.follow == "hand" else playable
        return [card for card in must_follow if suit(card) == suit(self.led)] or playable

    def play(self, card):
        """Returns the winner of the trick, if this card completes one."""
        assert card in self.legal()
        seat = self.mover
        pile = next((pile for pile in self.piles[seat] if pile["up"] == card), None)
        if pile:
            pile["up"] = None
        else:
            self.hands[seat].remove(card)
        self.plays.append({"card": card, "seat": seat, "pile": pile, "turned": None})
        if self.led is None:
            self.led = card
            self.mover = 1 - seat
            return None
        if self.follow == "hand" and pile:
            self.voids[seat].add(suit(self.led))
        if suit(card) == suit(self.led):
            follower_wins = rank(card) > rank(self.led)
        else:
            self.voids[seat].add(suit(self.led))
            follower_wins = suit(card) == SPADES and self.trump == "spades"
        winner = seat if follower_wins else 1 - seat
        self.tricks[winner] += 1
        for play in self.plays[-2:]:
            if pile := play["pile"]:
                play["turned"] = pile["up"] = pile["down"]
                pile["down"] = None
        self.led = None
        self.mover = winner
        return winner

    def over(self):
        return self.enough in self.tricks or sum(self.tricks) == self.length


class Episode:
    """A round or a match, with its rewards. `layout` has the other arguments of `Round`."""

    def __init__(
        self, decks, dealer, episode, reward, target=100, stake=1, scores=(0, 0), **layout
    ):
        self.decks = iter(decks)
        self.layout = layout
        self.is_match = episode == "match"
        self.reward = reward
        self.target = target
        self.stake = stake
        self.scores = list(scores)
        self.last_tricks = [0, 0]
        self.round = Round(next(self.decks), dealer, **layout)
        self.over = False

    def play(self, card):
        """Returns the rewards by seat."""
        rewards = [0, 0]

        def pay(figures, amount):
            """The seat with the lower figure pays `amount` to the other."""
            if figures[0] != figures[1]:
                winner = figures.index(max(figures))
                rewards[winner] += amount
                rewards[1 - winner] -= amount

        winner = self.round.play(card)
        if winner is not None and self.reward == "tricks":
            pay([winner == 0, winner == 1], 1)
        if not self.round.over():
            return rewards
        tricks = self.last_tricks = self.round.tricks
        self.scores = [self.scores[0] + tricks[0], self.scores[1] + tricks[1]]
        if self.reward == "stake":
            pay(tricks, self.stake)
        decided = max(self.scores) >= self.target and self.scores[0] != self.scores[1]
        if self.is_match and not decided:
            self.round = Round(next(self.decks), 1 - self.round.dealer, **self.layout)
            return rewards
        self.over = True
        if self.reward == "win":
            pay(self.scores if self.is_match else tricks, 1)
        return rewards

    def forfeit(self):
        """The mover's reward for an illegal card, found by losing trick after trick."""
        if self.reward == "win":
            return -1
        seat = self.round.mover
        own, other = self.round.tricks[seat], self.round.tricks[1 - seat]
        own_score, other_score = self.scores[seat], self.scores[1 - seat]
        total = 0
        while True:
            while other < self.round.enough and own + other < self.round.length:
                other += 1
                if self.reward == "tricks":
                    total -= 1
            if self.reward == "stake" and own != other:
                total -= self.stake
            own_score, other_score = own_score + own, other_score + other
            decided = max(own_score, other_score) >= self.target and own_score != other_score
            if decided or not self.is_match:
                return total
            own = other = 0

    def view(self, seat):
        """What `seat` has seen, in the form of `dataclasses.asdict(View)`."""
        r = self.round
        other = 1 - seat
        covering = [
            pile["up"]
            for pile in r.piles[0] + r.piles[1]
            if pile["up"] is not None and pile["down"] is not None
        ]
        lead_pile = r.plays[-1]["pile"] if r.led is not None else None
        needed = [max(self.target - score, 0) if self.is_match else 0 for score in self.scores]
        return {
            "hand": tuple(sorted(r.hands[seat])),
            "row": tuple(r.row(seat)),
            "opponent_row": tuple(r.row(other)),
            "covering": tuple(sorted(covering)),
            "led": r.led,
            "led_uncovered": lead_pile is not None and lead_pile["down"] is not None,
            "opponent_hand_size": len(r.hands[other]),
            "voids": tuple(sorted(r.voids[seat])),
            "opponent_voids": tuple(sorted(r.voids[other])),
            "to_move": r.mover == seat and not self.over,
            "dealer": r.dealer == seat,
            "plays": tuple(
                {
                    "card": play["card"],
                    "own": play["seat"] == seat,
                    "from_hand": play["pile"] is None,
                    "turned": play["turned"],
                }
                for play in r.plays
            ),
            "tricks": r.tricks[seat],
            "opponent_tricks": r.tricks[other],
            "tricks_needed": r.enough - r.tricks[seat],
            "opponent_tricks_needed": r.enough - r.tricks[other],
            "match": self.is_match,
            "points_needed": needed[seat],
            "opponent_points_needed": needed[other],
            "deck_suits": tuple(sorted({suit(card) for card in r.deck})),
            "deck_ranks": tuple(sorted({rank(card) for card in r.deck})),
            "follow": r.follow,
            "trump": r.trump,
        }


def greedy(legal, led, trump=SPADES):
    """Lead the highest rank. Follow with the cheapest card that wins, or else the cheapest."""

    def price(card):
        return suit(card) == trump, rank(card), card

    def wins(card):
        return rank(card) > rank(led) if suit(card) == suit(led) else suit(card) == trump

    if led is None:
        return min(legal, key=lambda card: (-rank(card), card))
    return min([card for card in legal if wins(card)] or legal, key=price)
