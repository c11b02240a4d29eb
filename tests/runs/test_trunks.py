"""Trunks in a store: their hashes, and their removal."""

import pytest

from icl_noise.cli.runs import main
from icl_noise.store.layout import Store
from tests.helpers import SPECK, run

LATE = (*SPECK, "train.steps=4", "train.clean_steps=2", "sigma_test=0")


def trunks(root):
    return sorted(path.name for path in Store(root).trunks.iterdir())


def remove(root, model):
    main(["remove", model.id, "--store", str(root)])


@pytest.mark.parametrize("more", ["seed=0", "recipe.target=given_seen", "train.target=noisy"])
@pytest.mark.parametrize("last", [0, 1])
def test_a_trunk_goes_with_the_last_model_that_branches_from_it(tmp_path, capsys, more, last):
    models = [run(tmp_path, *LATE, more, f"sigma_train={sigma}") for sigma in (0, 1)]
    (shared,) = trunks(tmp_path)
    run(tmp_path, *LATE, more, "sigma_train=1", "seed=1")
    both = trunks(tmp_path)
    remove(tmp_path, models[1 - last])
    assert trunks(tmp_path) == both
    remove(tmp_path, models[last])
    assert trunks(tmp_path) == [name for name in both if name != shared]
    assert f"removed the unused trunk {shared}" in capsys.readouterr().out


def test_a_trunk_stays_while_a_job_holds_it_and_not_for_a_longer_trunks_model(tmp_path):
    model = run(tmp_path, *LATE, "sigma_train=1")
    (short,) = trunks(tmp_path)
    run(tmp_path, *LATE, "sigma_train=1", "train.clean_steps=3")
    with Store(tmp_path).lock(short):
        remove(tmp_path, model)
    assert short in trunks(tmp_path)
    main(["remove", "--state", "failed", "--store", str(tmp_path)])
    (left,) = trunks(tmp_path)
    assert left != short


def test_a_changed_trunk_is_named_and_trained_again(tmp_path, caplog):
    run(tmp_path, *LATE)
    (checkpoint,) = Store(tmp_path).trunks.glob("*/checkpoint.safetensors")
    content = checkpoint.read_bytes()
    checkpoint.write_bytes(content[:-3] + bytes([content[-3] ^ 1]) + content[-2:])
    run(tmp_path, *LATE, "sigma_train=1")
    assert f"{checkpoint} is damaged" in caplog.text
    assert checkpoint.read_bytes() == content
