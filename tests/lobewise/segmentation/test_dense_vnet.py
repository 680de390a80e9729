import json
from dataclasses import replace

import pytest
import torch
from monai.bundle import ConfigParser
from safetensors.torch import load_file

from lobewise.errors import DeclinedError
from lobewise.segmentation import bundle
from lobewise.segmentation.networks import SHIPPED, load_networks
from lobewise.segmentation.tasks import LESIONS, LUNGS, TASKS, chest_windows, windows


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_folding_the_norms_changes_no_logit_at_an_odd_size(task):
    torch.manual_seed(0)
    network = bundle.read_bundle(SHIPPED / task.name, task).eval()
    image = torch.randn(1, task.in_channels, 9, 21, 18)
    with torch.no_grad():
        logits = network(image)
        assert logits.shape == (1, len(task.classes), 9, 21, 18)
        torch.testing.assert_close(network.for_inference()(image), logits, atol=1e-2, rtol=1e-3)


def test_one_slice_is_read_like_the_middle_of_a_long_stack_of_it():
    torch.manual_seed(0)
    network = bundle.read_bundle(SHIPPED / "lesions", LESIONS).for_inference()
    image = torch.randn(1, 2, 1, 16, 16)
    stack = network(image.expand(-1, -1, 96, -1, -1))
    torch.testing.assert_close(
        network.for_single_slices()(image), stack[:, :, 48:49], atol=1e-2, rtol=1e-3
    )


@pytest.mark.parametrize("name", TASKS)
def test_monai_builds_each_shipped_bundle(name):
    config = ConfigParser(json.loads((SHIPPED / name / bundle.INFERENCE).read_text()))
    weights = load_file(SHIPPED / name / bundle.WEIGHTS)
    assert not any(config.get_parsed_content("network_def").load_state_dict(weights))


def test_a_sites_bundle_replaces_only_its_own_network(tmp_path):
    bundle.write_bundle(tmp_path / "lungs", LUNGS, bundle.new_network(LUNGS), {})
    own, shipped = load_networks(tmp_path, "cpu").versions, load_networks(device="cpu").versions
    assert [name for name in TASKS if own[name] != shipped[name]] == ["lungs"]


def test_a_lung_network_of_format_1_gives_the_same_lungs_and_claims_no_pleura(tmp_path):
    torch.manual_seed(0)
    task = replace(LUNGS, in_channels=2, classes=LUNGS.classes[:3])
    released, hu = bundle.new_network(task).half().float().eval(), 500 * torch.randn(1, 1, 9, 9, 9)
    bundle.write_bundle(tmp_path / "lungs", task, released, {"lobewise_format": 1})
    with torch.no_grad():
        chances = bundle.read_bundle(tmp_path / "lungs", LUNGS).eval()(chest_windows(hu)).softmax(1)
        expected = released(windows(hu)).softmax(1)
    torch.testing.assert_close(chances[:, :3], expected, atol=1e-3, rtol=0)
    assert not load_networks(tmp_path, "cpu").finds_pleura
    assert load_networks(device="cpu").finds_pleura


def test_wrong_weights_are_refused_by_cause(tmp_path):
    with pytest.raises(DeclinedError, match="no folder named lungs"):
        load_networks(tmp_path)
    bundle.write_bundle(tmp_path / "lesions", LUNGS, bundle.new_network(LUNGS), {})
    with pytest.raises(DeclinedError, match="it is for lungs"):
        load_networks(tmp_path)
    (tmp_path / "lesions").rename(tmp_path / "lungs")
    (tmp_path / "lungs" / bundle.WEIGHTS).write_bytes(b"broken")
    with pytest.raises(DeclinedError, match="not a usable bundle of the lungs"):
        load_networks(tmp_path)
    with pytest.raises(DeclinedError, match="'cuda:99' cannot be used"):
        load_networks(device="cuda:99")
