"""A codon adaptation score of the first open reading frame."""

import math
from collections import Counter

STOP = {"TAA", "TAG", "TGA"}


def main(fitness, dna):
    dna = dna.upper().replace("U", "T")
    start = dna.find("ATG")
    if start < 0:
        raise ValueError("no start codon")
    codons = []
    for i in range(start, len(dna) - 2, 3):
        if (codon := dna[i : i + 3]) in STOP:
            break
        codons.append(codon)
    counts = Counter(codons)
    logs = sum(n * math.log(fitness.get(codon, 0.5)) for codon, n in counts.items())
    return math.exp(logs / len(codons))


def inputs():
    fitness = {"ATG": 1.0, "GCT": 0.8, "AAA": 0.3}
    return [(fitness, "ccaugGCTaaaGCTgggtaacc"), (fitness, "cccc")]


WRT = (0,)
