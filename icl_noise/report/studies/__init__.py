"""The figures and tables of the experiments that go beyond the paper."""

from icl_noise.report.studies import data, influence, models, probes, shrinkage, transfer

STUDIES = {
    "transfer": transfer.write,
    "shrinkage": shrinkage.write,
    "influence": influence.write,
    "tasks": data.tasks,
    "shift": data.shift,
    "position": probes.position,
    "worst_case": data.worst_case,
    "architectures": models.architectures,
    "language_models": models.language_models,
    "finetuning": models.finetuning,
    "convergence": models.convergence,
    "attention": probes.attention,
}
