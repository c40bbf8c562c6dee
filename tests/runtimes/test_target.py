import pytest
from pydantic import ValidationError

from edgeproof.study.target import Target, Timing


def test_defaults_suit_the_runtime_and_survive_freezing():
    assert Target(name="cpu").precisions == ["fp32", "int8"]
    orin = Target.model_validate({"name": "orin", "runtime": "TensorRT", "batch_sizes": [8, 4, 8]})
    assert (orin.precisions, orin.batch_sizes, orin.timing.timings) == (
        ["fp32", "fp16", "int8"],
        [1, 4, 8],
        1000,
    )
    assert Target.model_validate_json(orin.model_dump_json()) == orin


@pytest.mark.parametrize("size", [[640, 480], "640x480", "640 X 480", "640×480"])
def test_a_frame_size_as_people_write_it(size):
    assert Timing(frame_size=size).frame_size == (640, 480)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (" me@Orin.local ", "me@Orin.local"),
        ("orin", "orin"),
        ("ssh://me@orin/", "me@orin"),
        ("me@192.168.55.1:2222", "ssh://me@192.168.55.1:2222"),
        ("me@fe80::1%usb0", "me@fe80::1%usb0"),
        ("me@[::1]:2222", "ssh://me@[::1]:2222"),
    ],
)
def test_a_board_as_people_write_it(written, meant):
    assert Target(name="t", ssh=written).ssh == meant == Target(name="t", ssh=meant).ssh


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        *[
            ({"ssh": text}, "only the destination")
            for text in ("-v", "ssh me@orin", "a;b", "$(a)", "me@-v", "")
        ],
        ({"ssh": "me:secret@orin"}, "Leave the password out"),
        ({"ssh": "me@orin:"}, "write a port"),
        ({"cuda_graphs": True}, "Only tensorrt"),
        ({"workspace_mb": 64}, "Only tensorrt"),
        ({"runtime": "tensorrt", "threads": 2}, "Only onnxruntime"),
        ({"precisions": ["int8", "INT8"]}, "int8 is listed 2 times"),
        ({"timing": {"frame_size": "720p"}}, "a width and a height"),
        ({"batch_sizes": [0]}, "greater than or equal to 1"),
    ],
)
def test_a_mistaken_setting_is_refused(entry, message):
    with pytest.raises(ValidationError, match=message):
        Target.model_validate({"name": "t", **entry})
