"""English sentences to measure a model on where the user gave no text."""

from collections.abc import Sequence
from itertools import cycle, islice

STOCK_SENTENCES = (
    "The river rose overnight, and by morning the lower road was closed to traffic.",
    "Maria Keller joined Siemens in 2014 and now leads its office in Lisbon.",
    "I loved every minute of this film, and the ending was even better than the book.",
    "The soup was cold, the waiter was rude, and we will not be going back.",
    "How long does it take to renew a passport if you apply by post?",
    "Shares of the company fell by 3.5% on Tuesday after it lowered its forecast.",
    "Photosynthesis converts light, water and carbon dioxide into sugar and oxygen.",
    "Please restart the server after you change the configuration file.",
    "The committee postponed its decision until the auditors had finished their report.",
    "She scored twice in the second half, and Brighton won the match comfortably.",
    "Patients who took the lower dose reported fewer headaches and slept longer.",
    "Our train to Edinburgh leaves at 7:40, so don't forget to set an alarm.",
    "The cathedral was rebuilt in the thirteenth century after a disastrous fire.",
    "This keyboard feels sturdy, but the battery hardly lasts a week.",
    "A prime number has exactly two divisors: one and itself.",
    "The tenant shall give the landlord thirty days' written notice.",
    "Heavy snow is expected across northern Canada for the rest of the weekend.",
    "Whisk the eggs with a pinch of salt, then fold in the melted chocolate.",
    "Nobody in the village could remember who had planted the enormous walnut tree.",
    "The United Nations sent observers to Kenya ahead of the election.",
    "Thanks for your quick reply; I have attached the invoice you asked for.",
    "The function returns an empty list when no record matches the query.",
    "Critics called the album ambitious, uneven and occasionally brilliant.",
    "Astronomers have measured the distance to the galaxy with surprising precision.",
)
_FRAMES = (
    "Yesterday we talked about {} for most of the afternoon.",
    "{} was mentioned twice in the report.",
    "I thought it was {}, and so did everyone else.",
    "They wrote to {} in March, but never had an answer.",
    "What do you know about {}?",
    "The story is {} from beginning to end.",
    "According to {}, the plan will go ahead next year.",
    "She travelled from {} to London by train.",
)


def sentences_with(terms: Sequence[str]) -> list[str]:
    """Each term in several sentences. Every term has had a turn before any has its second."""
    return [
        frame.format(term)
        for turn in range(len(_FRAMES))
        for term, frame in zip(terms, islice(cycle(_FRAMES), turn, None), strict=False)
    ]
