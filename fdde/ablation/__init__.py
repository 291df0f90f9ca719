"""The paper's ablation: each network with and without DBE, FDC and REF."""
