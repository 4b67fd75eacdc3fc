"""The sampled prior: state evolution for any student, such as one with no formula for Ŝ.

The channel is as before. In place of the formula, the student itself is trained, against a few
noisy d × d matrices where real training has α d² samples. Its overlaps are then measured.

The words:

| word | meaning |
|---|---|
| side | the d of those matrices, about 100 |
| draw | one sample of the target and of the noise Z. A result is the mean over several |
| law | how matrices become the mean and covariance of a sample's scores; see `law.py` |
| distances | under rotary positions, how far a key is from its query. Each has its own matrix |
| assignment | which of the target's heads each of the student's heads learns |

The way through:

1. `solver.py` takes one draw after another: `size.py` chooses the side, and `draw.py` draws.
2. `iteration.py` finds the fixed point of one draw, by Anderson's mixing.
3. `equations.py` goes once round: `channel.py` gives the hats, the law turns them into forces on
   S, `prior.py` minimises `objective.py` from the start that `weights.py` gives, and the law turns
   that Ŝ back into a sample's scores.
4. `measures.py` reads the results off the fixed point.
"""
