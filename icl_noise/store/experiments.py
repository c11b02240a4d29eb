"""The paper's grids by name, and the settings that each one's figure tells apart."""

AXES = {
    "fig1": ("test_noise",),
    "fig2": ("sigma_train",),
    "fig3": ("model", "sigma_train"),
    "fig4": ("test_noise",),
    "fig5": ("test_noise_count",),
    "fig6": ("sigma_train", "task_degree"),
    "fig7": ("dim",),
    "fig8": ("sigma_train", "dim"),
    "table1": ("conventions", "test_noise"),
}
"""Beside these, a grid's jobs differ by seed alone, and each job has its own `sigma_test`s."""
