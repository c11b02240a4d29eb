"""Make the last model of some commands, which a store has, a model inside the package.

python -m benchmarks.ship STORE 'icl-train ...' 'icl-train train.init_from=... ...'
"""

import json
import shlex
import sys

from icl_noise.config.command import Command
from icl_noise.models import pretrained
from icl_noise.specs import PretrainedSpec
from icl_noise.store.files import copy_file, read_json, write_text
from icl_noise.store.layout import Store
from icl_noise.sweep.compose import compose_grids


def main(root: str, *commands: str) -> None:
    parsed = (Command.parse([*shlex.split(line)[1:], f"store={root}"]) for line in commands)
    stages = [compose_grids(command)[0].jobs[0].train for command in parsed]
    run = Store.open(root).run(stages[-1].id)
    provenance = read_json(run.done)
    # It is described as one training: the first stage's, with all the steps and the last length.
    whole = {"steps": sum(stage.steps for stage in stages), "points": stages[-1].points}
    spec = PretrainedSpec(**dict(stages[0]) | whole, weights_sha256=provenance["weights_sha256"])
    record = {"id": spec.id, "commands": commands, "spec": spec.as_json(), "provenance": provenance}
    copy_file(run.weights, pretrained.FOLDER / f"{spec.model_name}.safetensors")
    write_text(pretrained.FOLDER / f"{spec.model_name}.json", json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
