"""Synthetic dental findings: the dental study's counts of disease and caries, and the rest drawn at random."""

import numpy as np
import pandas as pd

_DISEASES = ("gastric ulcer", "diabetes", "heart disease")
_CARIES = {"deep": (255, 47, 42), "shallow": (26, 96, 5), "none": (15, 26, 48)}
_TEST_PATIENTS = 288
# Each finding's values, and their chances for each disease.
_FINDINGS = {
    "pulpitis": (("yes", "no"), ((0.55, 0.45), (0.3, 0.7), (0.22, 0.78))),
    "apical_periodontitis": (("yes", "no"), ((0.3, 0.7), (0.3, 0.7), (0.3, 0.7))),
    "calculus": (("heavy", "light", "none"), ((0.14, 0.3, 0.56), (0.3, 0.52, 0.18), (0.64, 0.22, 0.14))),
    "periodontal_pocket": (("yes", "no"), ((0.22, 0.78), (0.7, 0.3), (0.48, 0.52))),
    "staining": (("yes", "no"), ((0.38, 0.62), (0.44, 0.56), (0.58, 0.42))),
}
_PATIENTS = np.array(
    [
        (row, disease)
        for row, counts in enumerate(_CARIES.values())
        for disease, n in enumerate(counts)
        for _ in range(n)
    ]
)


def training_patients() -> pd.DataFrame:
    random = np.random.default_rng(560)
    return _examined(random, random.permutation(_PATIENTS))


def test_patients() -> pd.DataFrame:
    random = np.random.default_rng(_TEST_PATIENTS)
    return _examined(random, random.choice(_PATIENTS, _TEST_PATIENTS))


def _examined(random: np.random.Generator, patients: np.ndarray) -> pd.DataFrame:
    caries, diseases = patients.T
    findings = {"caries": np.array(list(_CARIES))[caries]}
    for name, (values, chances) in _FINDINGS.items():
        below = np.cumsum(chances, axis=1)[diseases, :-1]
        findings[name] = np.array(values)[(random.random((len(patients), 1)) >= below).sum(axis=1)]
    return pd.DataFrame(findings | {"disease": np.array(_DISEASES)[diseases]})
