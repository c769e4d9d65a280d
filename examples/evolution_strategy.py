"""Let CMA-ES, from the package `cma`, evolve a classifier: each generation is one assignment and one call."""

import cma
import matplotlib.pyplot as plt
import numpy as np

import manyfit as mf

rng = np.random.default_rng(0)
turn, label = rng.uniform(0.15, 1, 400), rng.integers(2, size=400)
angle = 2 * np.pi * turn + np.pi * label
x = 2 * turn[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.06, (400, 2))

nets = mf.Population([2, 12, 1], size=128, activation="tanh", output_activation="sigmoid")
strategy = cma.CMAEvolutionStrategy(
    nets.parameters[0].astype(float), 1.0, {"popsize": len(nets), "seed": 1, "verbose": -9}
)
fitness = []
while len(fitness) < 300 and not (fitness and fitness[-1].min() < 0.002):
    candidates = strategy.ask()
    nets.parameters = candidates
    fitness.append(nets.loss(x, label, loss="cross_entropy"))
    strategy.tell(candidates, fitness[-1].tolist())

best = nets[fitness[-1].argmin()]
print(f"The best net has {np.mean((best.forward(x)[0, :, 0] > 0.5) == label):.1%} of the points right.")

figure, (course, plane) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
course.semilogy(np.median(fitness, axis=1), label="median")
course.semilogy(np.min(fitness, axis=1), label="best")
course.set(xlabel="generation", ylabel="cross entropy")
course.legend()
grid = np.stack(np.meshgrid(*[np.linspace(-2.3, 2.3, 200)] * 2), axis=-1)
plane.contourf(grid[..., 0], grid[..., 1], best.forward(grid.reshape(-1, 2)).reshape(200, 200), cmap="RdBu", alpha=0.4)
plane.scatter(*x.T, c=label, cmap="RdBu", s=8)
plane.set_aspect("equal")
figure.savefig("evolution_strategy.png", dpi=80)
