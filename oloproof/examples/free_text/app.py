"""A stand-in for a model. It answers in sentences, and gets one sum wrong."""

REPLIES = {
    "two adults": "Two adults at $41 and a child at $20.50 make $92.50.",
    "adult": "An adult pays $41.00.",
    "child": "Children under 12 pay half, which is $20.50!",
    "season": "A season ticket costs **$1,250**.",
    "bicycle": "Bicycles travel free: $0.",
    "luggage": "You may bring 2 bags, together up to 25 kg.",
    "port": "From Málaga.",
    "winter": "It starts on November 1.",
    "dog": "On the Upper Deck.",
    "refund": "Ask at the ticket office.",
}


def answer(question):
    return next((reply for topic, reply in REPLIES.items() if topic in question), "I don't know.")
