"""The figures and tables of the experiments that go beyond the paper."""

from icl_noise.report.studies import (
    data,
    influence,
    mixed_noise,
    mixture_control,
    models,
    noisy_training,
    probes,
    shrinkage,
    transfer,
)

STUDIES = {
    "transfer": transfer.write,
    "shrinkage": shrinkage.write,
    "influence": influence.write,
    "mixture_control": mixture_control.write,
    "tasks": data.tasks,
    "shift": data.shift,
    "position": probes.position,
    "worst_case": data.worst_case,
    "architectures": models.architectures,
    "language_models": models.language_models,
    "finetuning": models.finetuning,
    "convergence": models.convergence,
    "attention": probes.attention,
    "fig3_finetuned": noisy_training.write,
    "fig3_authors": noisy_training.write,
    "mixed_noise": mixed_noise.write,
}
