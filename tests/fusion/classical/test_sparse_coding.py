import numpy as np

from medmeld.fusion.classical.lsdl import orthogonal_matching_pursuit


def test_matching_pursuit_refits_all_the_atoms_that_it_has_chosen():
    rng = np.random.default_rng(0)
    atoms, signals = rng.normal(size=(40, 16)), rng.normal(size=(5, 16))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    for signal, code in zip(signals, orthogonal_matching_pursuit(signals, atoms, 6), strict=True):
        chosen, expected = [], np.zeros(len(atoms))
        for _ in range(6):
            chosen.append(np.abs(atoms @ (signal - expected @ atoms)).argmax())
            expected[chosen] = np.linalg.lstsq(atoms[chosen].T, signal)[0]
        np.testing.assert_allclose(code, expected, atol=1e-9)
