"""Grey-matter Dice on the MNI template with Rician noise, with and without `smooth`. It needs nilearn and nibabel."""

from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np

import peakmeans as pm

NOISE = 0.09


def template(kind):
    folder = Path(find_spec("nilearn").origin).parent / "datasets" / "data"
    return nibabel.load(folder / f"mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz").get_fdata() / 255


def main():
    clean, grey, white = map(template, ("t1", "gm", "wm"))
    brain = clean > 0
    truth = brain & (np.argmax([1 - grey - white, grey, white], axis=0) == 1)
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(0, NOISE * clean[white > 0.9].mean(), (2, *clean.shape))
        data = pm.open_dataset(np.hypot(clean + noise[0], noise[1]), feature_dim=(), mask=brain)
        model = pm.FuzzyCMeans(3, random_state=0).fit(data)
        for smooth in (0, 1):
            found = model.predict(data, smooth=smooth) == np.argsort(model.cluster_centers_[:, 0])[1]
            print(f"seed {seed}, smooth={smooth}: Dice {2 * (found & truth).sum() / (found.sum() + truth.sum()):.3f}")


if __name__ == "__main__":
    main()
