"""Table S-2 of Lee et al. 2018, and its Table S-1's last row for each network. None of this was measured here."""

PUBLISHED: dict[str, tuple[float | None, ...]] = {
    "Zoran et al.": (1.220, 0.430, 0.410, 0.570, None, None, None),
    "Li et al.": (0.821, None, 0.232, None, 0.621, 0.886, 0.968),
    "Liu et al.": (0.824, None, 0.230, None, 0.614, 0.883, 0.971),
    "Baig et al.": (0.802, None, 0.241, None, 0.610, None, None),
    "Eigen et al.": (0.877, 0.283, 0.214, 0.204, 0.614, 0.888, 0.972),
    "Wang et al.": (0.745, 0.262, 0.220, 0.210, 0.605, 0.890, 0.970),
    "Roy et al.": (0.744, None, 0.187, None, None, None, None),
    "Eigen and Fergus": (0.641, 0.214, 0.158, 0.121, 0.769, 0.950, 0.988),
    "Chakrabarti et al.": (0.620, 0.205, 0.149, 0.118, 0.806, 0.958, 0.987),
    "Laina et al.": (0.597, 0.204, 0.140, 0.106, 0.811, 0.953, 0.988),
    "Lee et al., AlexNet": (0.825, 0.295, 0.247, 0.242, 0.616, 0.878, 0.962),
    "Lee et al., VGG19": (0.617, 0.209, 0.157, 0.113, 0.772, 0.954, 0.991),
    "Lee et al., ResNet-50": (0.596, 0.200, 0.144, 0.101, 0.794, 0.958, 0.991),
    "Lee et al., DEN": (0.570, 0.192, 0.139, 0.095, 0.817, 0.963, 0.991),
}
