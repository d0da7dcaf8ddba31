"""Make the sample data, none of which is real."""

from pathlib import Path

import numpy as np
import pandas as pd

here, rng = Path(__file__).parent, np.random.default_rng(0)

kinds = rng.integers(4, size=400)
means = np.array([[25, 300, 4], [35, 2400, 30], [60, 900, 45], [55, 3000, 6]])
values = (means[kinds] + rng.normal(size=(400, 3)) * [3, 90, 1.2]).round(1)
customers = pd.DataFrame(values, columns=["age", "spend", "visits"])
customers.insert(0, "customer_id", 1000 + np.arange(400))
customers["region"] = rng.choice(["north", "south"], 400)
customers.loc[::57, "age"] = np.nan
customers.to_csv(here / "customers.csv", index=False)

vectors = rng.normal(size=(12, 16))[rng.integers(12, size=480)] + rng.normal(0, 0.2, (480, 16))
ids = [f"doc-{number}" for number in range(480)]
pd.DataFrame({"id": ids, "embedding": list(vectors.astype("f4"))}).to_parquet(
    here / "embeddings.parquet"
)

y, x = np.mgrid[:64, :64]
cover = (np.hypot(y - 24, x - 40) < 14) + 2 * (y > 46 + 5 * np.sin(x / 7))
spectra = np.array([[60, 120, 50, 200], [30, 50, 110, 20], [170, 150, 120, 130]])
scene = (spectra[cover] + rng.integers(-12, 13, (64, 64, 4))).astype("u1").transpose(2, 0, 1)
np.save(here / "scene.npy", np.pad(scene, ((0, 0), (4, 4), (4, 4))))

(here / "orders").mkdir(exist_ok=True)
for date, shift in (("2026-01-01", 0), ("2026-01-02", 0), ("2026-01-03", 4)):
    centres = np.array([[10, 10], [10, 40], [40, 10], [45 + shift, 40]])
    orders = pd.DataFrame(centres[rng.integers(4, size=200)] + rng.normal(size=(200, 2)))
    orders = orders.round(2).set_axis(["price", "minutes"], axis=1).assign(id=np.arange(200))
    orders.to_parquet(here / "orders" / f"{date}.parquet")
