"""EAR-CCPM-Net. Equation numbers in this folder are its paper's."""
