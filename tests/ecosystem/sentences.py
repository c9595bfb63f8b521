"""Made-up English of changing length, since no data set is downloaded."""

import numpy as np

_WHO = ["the farmer", "my sister", "an old teacher", "the new doctor", "a child", "our neighbour"]
_DID = ["found", "painted", "sold", "forgot", "carried", "repaired", "opened"]
_WHAT = ["a small boat", "the red door", "two letters", "the heavy wooden table", "a bicycle"]
_WHEN = ["", " yesterday", " in the morning", " after the long winter", " before the rain came"]
_JOINS = [", and ", ", but ", " while ", " because "]


def sentence(rng: np.random.Generator, most_clauses: int) -> str:
    def clause():
        return "{} {} {}{}".format(*(rng.choice(each) for each in (_WHO, _DID, _WHAT, _WHEN)))

    rest = (rng.choice(_JOINS) + clause() for _ in range(rng.integers(most_clauses)))
    return (clause() + "".join(rest)).capitalize() + "."
