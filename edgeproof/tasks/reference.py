"""reference: PyTorch's own score on the test split, which shows what export and each runtime cost."""

from dataclasses import replace

from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.export import inference_params
from edgeproof.tasks.job import Job
from edgeproof.tasks.qat import final_weights
from edgeproof.tasks.scoring import score
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    return {
        "weights": final_weights(protocol, place),
        "pack": packed(place, "test"),
    }


def _work(job: Job) -> Output:
    from edgeproof.models.networks import load_network
    from edgeproof.training import hardware
    from edgeproof.training.inference import Inference, pack_logits

    config, pack = job.protocol.config(job.place.config), job.pack("pack")
    network, spec = load_network(job.input("weights"))
    inference = Inference(network, pack.preprocessing.image_size, config.test_flip, config.test_scales)
    device = hardware.training_device()
    logits = pack_logits(inference, pack, device, frozen=config.freeze_backbone)
    output = score(job, pack, spec.classes, logits, "pytorch")
    return replace(output, device=hardware.device_name(device))


STAGE = StageKind(
    version=2,
    scope=("model", "config", "seed", "split"),
    work=_work,
    inputs=_inputs,
    params=inference_params,
    libraries=("torch", "torchvision", "timm"),
    cores="training",
    sees_test_scores=True,
    kept_for_history=True,
)
